import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { delay, late, stall } from '../support/faults.mjs';
import { namesSent, onBothTransports, runScript, serverTest } from '../support/harness.mjs';

// With this timeout, a call that meets a stall ends only if it is hedged.
const HEDGED = { hedgeAfterMs: 200, timeoutMs: 1e9 };

onBothTransports(
  'reads and guarded writes are sent again, on another connection',
  async ({ gateway }) => {
    lib.configure({ ...HEDGED, exactlyOnce: 'auto' });
    for (const call of [
      () => lib.readCanonicalValue('k'),
      () => lib.redisCommand(gateway.url, gateway.token, ['GET', 'k']),
      () =>
        lib.redisPipeline([
          ['GET', 'k'],
          ['TTL', 'k'],
        ]),
      () => lib.writeExtraKey('a', 1, 60),
      () => lib.writeExtraKeys([{ key: 'b', data: 1, ttl: 60 }]),
      () => lib.writeSeedMeta('c', 1),
      () => lib.writeFreshnessMetadata('d', 'r', 1),
    ]) {
      gateway.script(stall);
      await call();
      const [first, second] = gateway.requests.splice(0);
      assert.deepEqual(first.commands, second.commands);
      assert.notEqual(first.port, second.port);
    }
  },
);

serverTest('no write is hedged without the guard', async ({ gateway }) => {
  lib.configure({ hedgeAfterMs: 1 });
  gateway.otherwise = () => delay(30);
  await lib.redisCommand(gateway.url, gateway.token, ['SET', 'k', 1]);
  await lib.redisPipeline([
    ['GET', 'k'],
    ['INCR', 'k'],
  ]);
  await lib.atomicPublish('k', 1, null, 60, { staging: false });
  await lib.extendExistingTtl('k');
  await lib.acquireLockSafely('d', 'run', 1000);
  await lib.releaseLock('d', 'run');
  await lib.writeExtraKey('k', 1, 60);
  await lib.readCanonicalValue('k', { hedgeAfterMs: Infinity });
  assert.deepEqual(namesSent(gateway), [
    'SET',
    'GET INCR',
    'SET',
    'EXPIRE',
    'SET',
    'EVAL',
    'SET',
    'GET',
  ]);
});

onBothTransports(
  "a write's slower copy cannot undo what comes next",
  async ({ redis, gateway }) => {
    lib.configure({ ...HEDGED, exactlyOnce: 'auto' });
    const slower = late();
    gateway.script(slower);
    await lib.writeExtraKey('k', 'old', 60);
    await lib.wrapFetch(fetch)(`${gateway.url}/set/k/new`, {
      headers: { Authorization: `Bearer ${gateway.token}` },
    });
    await slower.land();
    assert.equal(await redis.run('GET', 'k'), 'new');
  },
);

serverTest(
  'the slower copy does not keep the process alive, and does nothing after it',
  async ({ redis, gateway }) => {
    const slower = late();
    gateway.script(slower);
    const { code } = await runScript(`import { createClient } from 'seed-redis-native';
    await createClient().set('k', 1, { hedgeAfterMs: 200, timeoutMs: 1e9 });`);
    await redis.run('SET', 'k', 2);
    await slower.land();
    assert.deepEqual([code, await redis.run('GET', 'k')], [0, '2']);
  },
);
