// What a seeder's run costs on the recommended settings, and how it ends on SIGTERM.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as lib from 'seed-redis-native';
import { delay, loseReply, pass, stall, throttle } from '../support/faults.mjs';
import { onBothTransports, serverTest, startScript } from '../support/harness.mjs';
import { commandsRun } from '../support/redis.mjs';

const RECOMMENDED = { exactlyOnce: 'auto', hedgeAfterMs: 500, staging: false, renewLocks: true };

async function typicalRun(value = [1]) {
  assert.ok((await lib.acquireLockSafely('d', 'run', 120_000)).locked);
  await lib.atomicPublish('data:v1', value, null, 600);
  await lib.writeFreshnessMetadata('d', 'r', 1);
  assert.deepEqual(await lib.verifySeedKey('data:v1'), value);
  await lib.releaseLock('d', 'run');
}

serverTest(
  'a typical run with hedging costs eleven more commands, and about half the upload',
  async ({ redis, gateway }) => {
    const costs = [];
    for (const settings of [{}, RECOMMENDED]) {
      lib.configure(settings);
      await redis.run('CONFIG', 'RESETSTAT');
      await typicalRun('x'.repeat(1e6));
      const bytes = gateway.requests.splice(0).reduce((sum, request) => sum + request.bytes, 0);
      costs.push({ bytes, billed: await commandsRun(redis) });
    }
    assert.deepEqual([costs[0].billed, costs[1].billed], [9, 20]);
    assert.ok(costs[1].bytes < 0.55 * costs[0].bytes);
  },
  { profile: 'upstash' },
);

for (const [at, step] of ['lock', 'publish', 'meta', 'read', 'release'].entries()) {
  onBothTransports(
    `a stall at the ${step} needs only a hedge`,
    async ({ redis, gateway, logs }) => {
      lib.configure({ ...RECOMMENDED, hedgeAfterMs: 300, timeoutMs: 1e9, deadlineMs: 1e9 });
      gateway.script(...Array(at).fill(pass), stall);
      await typicalRun();
      assert.deepEqual([await redis.run('EXISTS', 'seed-lock:d'), logs], [0, []]);
    },
  );
}

serverTest('a server that is always slow is not hedged for long', async ({ gateway }) => {
  lib.configure({ hedgeAfterMs: 250, exactlyOnce: 'auto' });
  gateway.otherwise = () => delay(400);
  for (const key of 'abcdef') await lib.writeExtraKey(key, 1, 60);
  assert.ok([7, 8].includes(gateway.requests.length), `${gateway.requests.length} requests`);
});

onBothTransports('a release waits 3 s at most after a 429', async ({ redis, gateway, logs }) => {
  await redis.run('SET', 'seed-lock:d', 'run');
  gateway.script(throttle('12'));
  await lib.releaseLock('d', 'run');
  assert.match(logs[0], /Retry 1\/2 in 3000ms/);
  assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
});

onBothTransports(
  'a hand-written pipeline that ends in an EVAL runs once after a lost reply',
  async ({ redis, gateway }) => {
    lib.configure(RECOMMENDED);
    gateway.script(loseReply);
    const response = await lib.wrapFetch(fetch)(`${gateway.url}/pipeline`, {
      method: 'POST',
      headers: { Authorization: `Bearer ${gateway.token}` },
      body: JSON.stringify([
        ['SET', 'k', 1, 'EX', 60],
        ['EVAL', "return redis.call('INCR', KEYS[1])", 1, 'runs'],
      ]),
    });
    assert.deepEqual(await response.json(), [{ result: 'OK' }, { result: 1 }]);
    assert.equal(await redis.run('GET', 'runs'), '1');
  },
);

for (const [name, settings] of Object.entries({ default: {}, recommended: RECOMMENDED })) {
  serverTest(`SIGTERM in a 429's pause still cleans up (${name})`, async ({ redis, gateway }) => {
    await redis.run('SET', 'data:v1', '[1]', 'EX', 60);
    const isRead = ({ path }) => path.startsWith('/get/');
    // The pause outlasts the minute after which the harness kills the process.
    gateway.otherwise = (request) => (isRead(request) ? throttle('60') : pass);
    const { child, result } = startScript(
      `import * as lib from 'seed-redis-native';
      lib.configure(${JSON.stringify(settings)});
      process.once('SIGTERM', async () => {
        await lib.extendExistingTtl(['data:v1'], 9000);
        await lib.releaseLock('d', 'run');
        process.exit(143);
      });
      await lib.acquireLockSafely('d', 'run', 120_000);
      await lib.readCanonicalValue('data:v1');`,
      { WM_SEED_RETRY_DELAY_MS: undefined },
    );
    assert.match((await once(child.stderr, 'data'))[0], /Retry 1\/2 in 60000ms/);
    child.kill('SIGTERM');
    assert.equal((await result).code, 143);
    assert.ok((await redis.run('TTL', 'data:v1')) > 8000);
    assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
  });
}
