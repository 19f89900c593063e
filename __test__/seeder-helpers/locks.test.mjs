import assert from 'node:assert/strict';
import { acquireLock, acquireLockSafely, releaseLock } from 'seed-redis-native';
import { loseReply, pass, reset, stall, throttle } from '../support/faults.mjs';
import { namesSent, onBothTransports, runScript, serverTest } from '../support/harness.mjs';

serverTest(
  'of 20 processes that each lose their first reply, exactly one holds the lock',
  async ({ redis, gateway }) => {
    const seen = new Set();
    gateway.otherwise = ({ commands: [[name, , runId]] }) => {
      const isFirst = name === 'SET' && !seen.has(runId);
      if (isFirst) seen.add(runId);
      return isFirst ? loseReply : pass;
    };
    const race = `
    import { acquireLockSafely } from 'seed-redis-native';
    console.log(JSON.stringify(await acquireLockSafely('d', process.env.RUN, 600_000)));`;
    const runs = Array.from({ length: 20 }, (_, at) => `run-${at}`);
    const outcomes = (await Promise.all(runs.map((RUN) => runScript(race, { RUN })))).map(
      ({ stdout }) => JSON.parse(stdout),
    );

    assert.equal(seen.size, 20);
    assert.ok(outcomes.every(({ skipped }) => !skipped));
    assert.deepEqual(
      runs.filter((_, at) => outcomes[at].locked),
      [await redis.run('GET', 'seed-lock:d')],
    );
  },
);

onBothTransports("releasing another run's lock does nothing", async ({ redis }) => {
  assert.equal(await acquireLock('d', 'mine', 60_000), true);
  await releaseLock('d', "other') redis.call('FLUSHALL");
  assert.equal(await redis.run('GET', 'seed-lock:d'), 'mine');
  await releaseLock('d', 'mine');
  assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
});

onBothTransports('a failed look at the holder fails that attempt', async ({ gateway }) => {
  gateway.script(loseReply, pass, reset);
  assert.equal((await acquireLockSafely('d', 17, 60_000)).locked, true);
  assert.deepEqual(namesSent(gateway), ['SET', 'SET', 'GET', 'SET', 'GET']);
});

onBothTransports(
  'a database that hangs fails the run, and one that is gone skips it',
  async ({ gateway }) => {
    gateway.otherwise = () => stall;
    await assert.rejects(acquireLockSafely('d', 'run', 60_000, { timeoutMs: 50 }), {
      name: 'TimeoutError',
      attempts: 3,
    });
    gateway.otherwise = () => reset;
    const outcome = await acquireLockSafely('d', 'run', 60_000);
    assert.deepEqual(outcome, { locked: false, skipped: true, reason: 'redis_unavailable' });
  },
);

serverTest(
  "a stub's own TimeoutError fails the run too",
  async ({ t }) => {
    const timeout = new DOMException('The operation was aborted due to timeout', 'TimeoutError');
    t.mock.method(globalThis, 'fetch', () => Promise.reject(timeout));
    await assert.rejects(acquireLockSafely('d', 'run', 60_000), (error) => error === timeout);
  },
  { transport: 'fetch' },
);

serverTest('releaseLock does not begin a wait that passes its 15 s', async ({ gateway, logs }) => {
  gateway.script(throttle('20'));
  await releaseLock('d', 'run', { baseDelayMs: 20_000 });
  assert.equal(gateway.requests.length, 1);
  assert.match(logs.join(), /^warn:.*lock release failed.*HTTP 429/);
});
