import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { delay, gate, stall } from '../support/faults.mjs';
import { namesSent, onBothTransports, runScript, serverTest } from '../support/harness.mjs';

// With this timeout, a call that meets a stall ends only if it is hedged.
const HEDGED = { hedgeAfterMs: 200, timeoutMs: 1e9 };

onBothTransports(
  'reads and plain writes are sent again, on another connection',
  async ({ gateway }) => {
    lib.configure(HEDGED);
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

serverTest('nothing else is hedged', async ({ gateway }) => {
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
  await lib.readCanonicalValue('k', { hedgeAfterMs: Infinity });
  assert.deepEqual(namesSent(gateway), ['SET', 'GET INCR', 'SET', 'EXPIRE', 'SET', 'EVAL', 'GET']);
});

onBothTransports(
  "a write's slower copy cannot undo what comes next",
  async ({ redis, gateway }) => {
    const [slower, controller] = [gate(), new AbortController()];
    gateway.script(slower);
    await lib.writeExtraKey('k', 'old', 60, null, { ...HEDGED, signal: controller.signal });
    controller.abort();

    const waiting = [
      lib.writeExtraKey('k', 'new', 9000),
      lib.extendExistingTtl('k', 9000),
      lib.redisCommand(gateway.url, gateway.token, ['PERSIST', 'k']),
      lib.redisPipeline(
        [
          ['DEL', 'other', 'k'],
          ['SET', 'k', '"new"'],
        ],
        { atomic: true },
      ),
    ];
    assert.equal(await lib.readCanonicalValue('k'), 'old');
    await lib.writeExtraKey('unrelated', 1, 60);
    assert.deepEqual(namesSent(gateway), ['SET', 'SET', 'GET', 'SET']);
    slower.release();
    await Promise.all(waiting);
    assert.equal(await redis.run('GET', 'k'), '"new"');
  },
);

serverTest(
  'the slower copy does not keep the process alive, but a call that waits for it does',
  async ({ redis, gateway }) => {
    const script = (more) => `
    import { writeExtraKey } from 'seed-redis-native';
    await writeExtraKey('k', 1, 60, null, { hedgeAfterMs: 200, timeoutMs: ${more ? 1000 : 1e9} }); ${more}`;
    gateway.script(stall);
    assert.equal((await runScript(script(''))).code, 0);
    gateway.script(stall);
    assert.equal((await runScript(script("writeExtraKey('k', 2, 60);"))).code, 0);
    assert.equal(await redis.run('GET', 'k'), '2');
  },
);
