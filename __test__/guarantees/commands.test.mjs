// The table of commands, against what Redis says of itself.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { status } from '../support/faults.mjs';
import { commandOn, range, rejectionOf, serverTest } from '../support/harness.mjs';

const source = readFileSync(new URL('../../src/protocol/catalog.rs', import.meta.url), 'utf8');
const scriptsEnd = source.indexOf('const NOT_IN_SCRIPTS');
const table = [...source.matchAll(/\((\w+), (\w+)(?:\([\d, ]+\))?, "([^"]+)"\)/g)].flatMap((row) =>
  row[3].split(/\s+/).map((each) => {
    const [name, arity] = each.split('/');
    const [, effect, keys] = row;
    return { name, arity: Number(arity), effect, keys, inScripts: row.index < scriptsEnd };
  }),
);

async function commandsOfRedis(redis) {
  const entry = ([name, arity, flags, first, last, step]) => [
    name.toUpperCase(),
    { arity, flags, first, last, step },
  ];
  return new Map((await redis.run('COMMAND')).map(entry));
}

serverTest('every command that Redis calls read-only is retried', async ({ redis, gateway }) => {
  gateway.otherwise = () => status(503);
  const reads = [...(await commandsOfRedis(redis))].filter(([, { flags }]) =>
    flags.includes('readonly'),
  );
  const known = new Set(table.map(({ name }) => name));
  // Later versions of Redis have more commands, which are safely not retried.
  const isLater = !/redis_version:7\.0/.test(await redis.run('INFO'));
  for (const [name] of reads.filter(([each]) => known.has(each) || !isLater)) {
    assert.equal((await rejectionOf(commandOn(gateway)([name, 'k']))).attempts, 3, name);
  }
  assert.ok(reads.length > 80);
});

serverTest("the table agrees with Redis's arities, flags and key positions", async ({ redis }) => {
  const known = await commandsOfRedis(redis);
  const rows = table.filter(({ name }) => known.has(name));
  assert.ok(rows.length > 170);
  for (const { name, arity, effect, keys, inScripts } of rows) {
    const { flags, first, last, step, arity: own } = known.get(name);
    // Later versions add optional arguments.
    assert.equal(Math.abs(arity), Math.abs(own), name);
    if (flags.includes('write')) assert.notEqual(effect, 'Read', name);
    if (flags.includes('noscript')) assert.equal(inScripts, false, name);
    if (flags.includes('movablekeys') || first === 0) continue;
    const theirs = range(6, (at) => at + 1).filter(
      (at) => at >= first && (last < 0 || at <= last) && (at - first) % step === 0,
    );
    const ours = { First: [1], FirstTwo: [1, 2], EveryOther: [1, 3, 5], All: [1, 2, 3, 4, 5, 6] }[
      keys
    ];
    // src/sim/catalog.rs checks the other kinds, and all of them exactly.
    if (!ours) continue;
    assert.deepEqual(
      theirs.filter((at) => !ours.includes(at)),
      [],
      name,
    );
  }
});
