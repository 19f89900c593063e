// Backups on a server that answers as Upstash does. `npm run test:gopher-lua` adds Upstash's Lua.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { createClient } from 'seed-redis-native';
import {
  contentsOf,
  hasFieldExpiries,
  PROGRAMS,
  startTarget,
  TYPES,
} from '../support/data-sets.mjs';
import { environmentFor } from '../support/gateway.mjs';
import { all, range, serverTest, startCli } from '../support/harness.mjs';
import { likeUpstash } from '../support/profiles.mjs';

const LATER = Date.UTC(2100, 0);
const elements = range(400, (at) => String(at).padEnd(1000));

/** Gives a function that runs `dump`, `restore` or `verify` on one file. */
function cliWithFile(t) {
  const folder = mkdtempSync(join(tmpdir(), 'backup-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return async (command, gateway) => {
    const run = startCli([command, join(folder, 'dump')], environmentFor(gateway));
    const { code, stdout, stderr } = await run.result;
    return { outcome: [code, stdout], stderr };
  };
}

serverTest(
  'long values and long collections are dumped, restored and verified',
  async ({ t, redis, gateway }) => {
    const words = range(20_000, (at) => Buffer.from([at >> 8, at, 0xff]));
    for (const type of ['list', 'set', 'hash', 'zset']) {
      await redis.runExactly(TYPES[type][0](type, words));
    }
    await Promise.all(words.map((word) => redis.run('XADD', 'stream', '*', 'field', word)));
    await redis.run('XADD', 'wide', '*', ...range(4000));
    await redis.run('HSET', 'field', 'text', 'x'.repeat(6000));
    await redis.run('MSET', 'text', 'Zürich '.repeat(1_250_000), 'bytes', randomBytes(1e7));
    const [cli, target] = [cliWithFile(t), await startTarget(t, { profile: likeUpstash() })];
    for (const [command, server] of [
      ['dump', gateway],
      ['restore', target.gateway],
      ['verify', target.gateway],
    ]) {
      const { outcome, stderr } = await cli(command, server);
      assert.deepEqual(outcome, [0, ''], stderr);
    }
    assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
  },
  { profile: likeUpstash(), timeout: 300_000 },
);

serverTest(
  'a member that is larger than a reply is read among thousands of others',
  async ({ redis }) => {
    const fields = [...range(3999, String), 'x'.repeat(60_000)];
    await redis.run('XADD', 'stream', '1-1', ...fields);
    assert.deepEqual((await all(createClient().dump()))[0].members, [['1-1', fields]]);
  },
  { profile: likeUpstash(), maxBytes: 50_000 },
);

for (const program of PROGRAMS) {
  test(`verify passes over an inexact expiry, and not over seconds (${program})`, async (t) => {
    const { redis, gateway } = await startTarget(t, { program, profile: likeUpstash() });
    const cli = cliWithFile(t);
    for (const key of range(20)) await redis.run('SET', key, 1, 'PXAT', LATER);
    await redis.run('HSET', 'hash', 'field', 1);
    const expiresFields = await hasFieldExpiries(redis);
    const expireField = (time) => redis.run('HPEXPIREAT', 'hash', time, 'FIELDS', 1, 'field');
    if (expiresFields) await expireField(LATER);
    for (const command of ['dump', 'verify', 'restore', 'verify']) {
      assert.deepEqual((await cli(command, gateway)).outcome, [0, ''], command);
    }
    assert.ok(
      new Set(await Promise.all(range(20, (key) => redis.run('PEXPIRETIME', key)))).size > 5,
    );

    await redis.run('PEXPIREAT', 7, LATER + 1000);
    assert.deepEqual((await cli('verify', gateway)).outcome, [1, '"7" has another expiry\n']);
    if (expiresFields) {
      await expireField(LATER - 1000);
      assert.match((await cli('verify', gateway)).outcome[1], /^"hash" differs$/m);
    }
  });
}

for (const [usedShare, copies] of [
  [0.4, true],
  [0.96, false],
]) {
  serverTest(
    `a large key is ${copies ? '' : 'not '}copied when INFO shows ${usedShare} of the plan as used`,
    async ({ redis }) => {
      await redis.run('RPUSH', 'list', ...elements);
      await redis.run('PEXPIREAT', 'list', LATER);
      const rows = await all(createClient().dump());
      assert.deepEqual(
        rows.flatMap(({ members }) => members),
        elements,
      );
      assert.equal(/cmdstat_copy/.test(await redis.run('INFO', 'commandstats')), copies);
    },
    { profile: likeUpstash({ usedShare }), maxBytes: 50_000 },
  );
}
