import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import * as lib from 'seed-redis-native';
import { pass, stall, status } from '../support/faults.mjs';
import { namesSent, onBothTransports, runScript, serverTest } from '../support/harness.mjs';

const LOST = 'warn:  WARNING: the lock seed-lock:d was lost while its job ran';

for (const [acquire, settings, profile] of [
  ['acquireLock', {}, 'upstash'],
  ['acquireLockSafely', { exactlyOnce: 'auto' }, 'upstash'],
  ['acquireLockSafely', {}, 'proxy'],
]) {
  onBothTransports(
    `a lock from ${acquire} is renewed past a 503, until its release (${profile})`,
    async ({ redis, gateway, logs }) => {
      lib.configure({ renewLocks: true, ...settings });
      gateway.script(pass, status(503));
      const [ttlMs, call] = [4000, new AbortController()];
      await lib[acquire]('d', 'run', ttlMs, { signal: call.signal });
      call.abort();
      const expiry = () => redis.run('PEXPIRETIME', 'seed-lock:d');
      for (const first = await expiry(); (await expiry()) === first;) await sleep(10);
      assert.equal(await redis.run('GET', 'seed-lock:d'), 'run');

      await lib.releaseLock('d', 'run');
      await sleep(50);
      const sent = gateway.requests.length;
      await sleep(ttlMs / 4 + 100);
      assert.deepEqual([gateway.requests.length, logs], [sent, []]);
    },
    { profile },
  );
}

serverTest('a short run, or one that did not win, sends nothing more', async ({ gateway }) => {
  lib.configure({ renewLocks: true });
  await lib.acquireLock('d', 'run', 120_000);
  assert.equal(await lib.acquireLock('d', 'other', 100), false);
  await sleep(100);
  await lib.releaseLock('d', 'run');
  assert.deepEqual(namesSent(gateway), ['SET', 'SET', 'EVAL']);
});

for (const [finder, ttlMs] of Object.entries({ renewal: 400, release: 120_000 })) {
  serverTest(
    `a lost lock gives one warning, when its ${finder} finds out`,
    async ({ redis, logs }) => {
      lib.configure({ renewLocks: true });
      await lib.acquireLock('d', 'run', ttlMs);
      await redis.run('SET', 'seed-lock:d', 'other');
      await sleep(500);
      if (finder === 'renewal') while (logs.length === 0) await sleep(10);
      assert.deepEqual(logs, finder === 'renewal' ? [LOST] : []);
      await lib.releaseLock('d', 'run');
      assert.deepEqual([logs, await redis.run('PTTL', 'seed-lock:d')], [[LOST], -1]);
    },
  );
}

serverTest('renewal does not keep the process alive, even in flight', async ({ gateway }) => {
  gateway.script(pass, stall);
  const { code } = await runScript(`import * as lib from 'seed-redis-native';
    lib.configure({ renewLocks: true });
    await lib.acquireLock('brief', 'run', 2000);
    await new Promise((resolve) => setTimeout(resolve, 700));
    await lib.acquireLock('long', 'run', 600_000);`);
  assert.deepEqual([code, namesSent(gateway).slice(0, 2)], [0, ['SET', 'EVAL']]);
});
