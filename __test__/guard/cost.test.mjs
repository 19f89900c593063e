// What the guard costs in requests, commands, bytes and locked keys.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { late, loseReply, pass, status } from '../support/faults.mjs';
import {
  commandOn,
  guardedTest,
  namesSent,
  range,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';

const write = (key, data, options) => lib.writeExtraKey(key, data, 60, null, options);
async function recordBytes(redis) {
  const keys = await redis.run('KEYS', 'seed-guard:*');
  const lengths = await Promise.all(keys.map((key) => redis.run('STRLEN', key)));
  return lengths.reduce((sum, length) => sum + length, 0);
}

serverTest(
  'it costs no round trip and four commands, and its records are small',
  async ({ redis, gateway }) => {
    lib.configure({ exactlyOnce: true });
    const data = 'private'.repeat(100);
    await redis.run('CONFIG', 'RESETSTAT');
    await lib.writeExtraKeys(range(500, (at) => ({ key: `k${at}`, data, ttl: 60 })));
    const stats = [
      ...(await redis.run('INFO', 'commandstats')).matchAll(/cmdstat_(\w+):calls=(\d+)/g),
    ];
    assert.equal(
      stats.reduce((sum, [, , calls]) => sum + Number(calls), 0),
      500 + 4,
    );

    assert.equal(await lib.readCanonicalValue('k0'), data);
    assert.deepEqual(
      [namesSent(gateway), await redis.run('GET', 'k0')],
      [['EVAL', 'GET'], `"${data}"`],
    );
    const records = await redis.run('KEYS', 'seed-guard:*');
    assert.deepEqual([records.length, await redis.run('DBSIZE')], [1, 501]);
    for (const record of records) {
      const ttl = await redis.run('TTL', record);
      assert.ok(ttl > 0 && ttl <= 900);
      assert.doesNotMatch(await redis.run('GET', record), /private/);
    }
  },
);

serverTest('requests stay small after an outage', async ({ gateway }) => {
  lib.configure({ exactlyOnce: true, logger: false });
  await write('k', 1);
  gateway.otherwise = () => status(504);
  await Promise.allSettled(range(1000, (at) => write(`k${at}`, 1)));
  gateway.otherwise = () => pass;
  await write('k', 1);
  assert.ok(gateway.requests.at(-1).bytes < gateway.requests[0].bytes + 20);
});

serverTest("a client's scan leaves the records out", async ({ redis }) => {
  const client = lib.createClient({ exactlyOnce: true });
  await client.set('k', 1);
  assert.equal(await client.deleteMany(client.scan()), 1);
  assert.equal(
    await client.deleteMany(client.scan({ match: 'seed-guard:*' }), { exactlyOnce: false }),
    1,
  );
  assert.equal(await redis.run('DBSIZE'), 0);
});

guardedTest('a retry of joined calls copies no records', async ({ redis, gateway }) => {
  const value = 'x'.repeat(5000);
  await redis.run('MSET', ...range(100, (at) => [`k${at}`, value]).flat());
  gateway.script(async ({ run }) => void (await run()));
  const options = { autoPipeline: true, timeoutMs: 1500 };
  const entries = await Promise.all(
    range(100, (at) => commandOn(gateway)(`GETEX k${at} EX 99`, options)),
  );
  assert.ok(entries.every(({ result }) => result === value) && gateway.requests.length > 1);
  assert.ok((await recordBytes(redis)) < 1.1 * 100 * value.length);
});

guardedTest(
  'writes in series share one record, and send only a hash',
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'q', 'popped');
    await commandOn(gateway)('LPOP q');
    for (let at = 0; at < 200; at += 1) await lib.writeExtraKey('quotes:v1', { at }, 60);
    assert.equal(await redis.run('DBSIZE'), 2);
    assert.doesNotMatch(
      await redis.run('GET', (await redis.run('KEYS', 'seed-guard:*'))[0]),
      /popped/,
    );
    assert.deepEqual(namesSent(gateway), ['EVAL', ...Array(200).fill('EVALSHA')]);
    assert.ok(gateway.requests.at(-1).bytes < 600);
  },
);

guardedTest(
  'an emptied script cache costs one request, and no attempt',
  async ({ redis, gateway }) => {
    await commandOn(gateway)('INCR n');
    await redis.run('SCRIPT', 'FLUSH');
    assert.deepEqual(await commandOn(gateway)('INCR n', { retries: 0 }), { result: 2 });
    assert.deepEqual(namesSent(gateway), ['EVAL', 'EVALSHA', 'EVAL']);
  },
);

guardedTest('it locks keys wherever it knows them all', async ({ redis, gateway }) => {
  const locksKeys = async (line) => {
    await redis.run('SCRIPT', 'FLUSH');
    await commandOn(gateway)(line);
    return gateway.requests.at(-1).commands[0][1].startsWith('#!lua flags=allow-key-locking\n');
  };
  for (const [line, expected] of [
    ['MSET a 1 b 2', true],
    ['BITOP AND c a b', true],
    ['SORT q BY weight:* STORE r', false],
    ['FLUSHDB', false],
  ]) {
    assert.equal(await locksKeys(line), expected, line);
  }
  const undeclared = "#!lua flags=allow-key-locking\nreturn redis.call('GET', 'a')";
  await assert.rejects(commandOn(gateway)(['EVAL', undeclared, 0]), /undeclared key/);
});

guardedTest(
  'a refusal of key locking costs one request, once, and keeps the guard',
  async ({ gateway, logs }) => {
    await commandOn(gateway)('INCR n', { retries: 0 });
    gateway.script(loseReply);
    assert.deepEqual(await commandOn(gateway)('INCR n'), { result: 2 });
    assert.deepEqual(
      [namesSent(gateway), warningsIn(logs)],
      [['EVAL', 'EVAL', 'EVALSHA', 'EVALSHA'], []],
    );
  },
  { profile: 'redis' },
);

serverTest(
  "a stall costs no timeout, though the server refuses the hedge's flag or hash",
  async ({ redis, gateway }) => {
    lib.configure({ exactlyOnce: true, hedgeAfterMs: 50, timeoutMs: Infinity });
    for (const count of [1, 2]) {
      const stalled = late();
      gateway.script(stalled);
      assert.deepEqual(await commandOn(gateway)('INCR n'), { result: count });
      await stalled.land();
      assert.equal(await redis.run('GET', 'n'), String(count));
      await redis.run('SCRIPT', 'FLUSH');
    }
  },
  { profile: 'redis', timeout: 20_000 },
);
