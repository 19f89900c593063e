// Hash fields that expire during a backup, on each server of `OTHER_REDIS_SERVERS` that has those.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'seed-redis-native';
import { hasFieldExpiries, PROGRAMS, startTarget } from '../support/data-sets.mjs';
import { pass } from '../support/faults.mjs';
import { environmentFor } from '../support/gateway.mjs';
import { all, range, startCli } from '../support/harness.mjs';

const FIELDS = range(200, String);
const LATER = Date.UTC(2100, 0);

function onEachServer(name, body) {
  for (const program of PROGRAMS) {
    test(`${name} (${program})`, async (t) => {
      const database = await startTarget(t, { program, profile: 'upstash', maxBytes: 50_000 });
      if (!(await hasFieldExpiries(database.redis))) return t.skip('it has no field expiries');
      await body({ ...database, client: createClient(database.credentials) });
    });
  }
}

const expire = (redis, key, time, fields) =>
  redis.run('HPEXPIREAT', key, time, 'FIELDS', fields.length, ...fields);

onEachServer(
  'fields that expire during a dump are never saved as lasting',
  async ({ redis, gateway, client }) => {
    await redis.run('HSET', 'h', ...FIELDS.flatMap((field) => [field, 'x'.repeat(1500)]));
    await expire(redis, 'h', LATER, FIELDS);
    gateway.otherwise =
      ({ path, commands: [[name, key]] }) =>
      async (exchange) => {
        // The copy's fields all expire between a page and the question about that page.
        if (path === '/pipeline' && name === 'HPEXPIRETIME') await expire(redis, key, 1, FIELDS);
        await pass(exchange);
      };
    const rows = await all(client.dump());
    assert.deepEqual([rows.at(-1).last, rows.flatMap(({ members }) => members)], [true, []]);
  },
);

onEachServer(
  'a restore goes on after the fields of its first piece have expired',
  async ({ redis, client }) => {
    async function* rows() {
      const expiresAt = Date.now() + 400;
      yield { key: 'h', type: 'hash', piece: 1, last: false, members: [['brief', '1', expiresAt]] };
      await sleep(expiresAt + 200 - Date.now());
      yield { key: 'h', type: 'hash', piece: 2, last: true, members: [['lasting', '2']] };
    }
    assert.equal(await client.restore(rows()), 1);
    assert.deepEqual(await redis.run('HGETALL', 'h'), ['lasting', '2']);
  },
);

onEachServer('verify does not miss a hash whose fields have all expired', async ({ gateway }) => {
  const piece = (number) => ({
    key: 'h',
    type: 'hash',
    piece: number,
    last: number === 2,
    members: [['f', '', 1]],
  });
  const lines = [
    { format: 'seed-redis-native-dump', version: 2 },
    piece(1),
    piece(2),
    { count: 2 },
  ];
  const { child, result } = startCli(['verify', '-'], environmentFor(gateway));
  child.stdin.end(lines.map((line) => JSON.stringify(line)).join('\n'));
  assert.equal((await result).code, 0);
});
