import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import * as lib from 'seed-redis-native';
import { gate, loseReply, pass, reset, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  dataKeys,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
  startScript,
} from '../support/harness.mjs';
import { startGateway } from '../support/gateway.mjs';
import { SERVERS } from '../support/profiles.mjs';
import { startRedis } from '../support/redis.mjs';

const LOCK = 'seed-lock:d';
const aborted = ({ signal }) => signal.aborted || once(signal, 'abort');

for (const [profile, exactlyOnce] of [
  ['upstash', false],
  ['upstash', true],
  ['proxy', false],
  ['proxy', true],
]) {
  const lockTest = (name, body) =>
    onBothTransports(
      `${name} (${profile}, exactlyOnce: ${exactlyOnce})`,
      (context) => (lib.configure({ exactlyOnce }), body(context)),
      { profile },
    );

  lockTest('a lock that was lost is reported', async ({ redis, gateway, logs }) => {
    const warnings = () => logs.filter((line) => line.includes(`${LOCK} was lost`)).length;
    const takeIt = () => redis.run('SET', LOCK, 'other', 'GET').then(() => 7);
    assert.deepEqual(await lib.withLock('d', takeIt), { acquired: true, value: 7, lost: true });
    assert.deepEqual([warnings(), await redis.run('GETDEL', LOCK)], [1, 'other']);
    // A release that loses its reply has not lost the lock.
    const outcome = await lib.withLock('d', () => gateway.script(loseReply));
    assert.deepEqual([outcome, warnings()], [{ acquired: true, value: undefined }, 1]);
  });

  lockTest(
    'the job runs under the lock, after a lost reply too',
    async ({ redis, gateway, logs }) => {
      gateway.script(loseReply, status(503));
      const value = { mine: true };
      const outcome = await lib.withLock('d', async (lock) => {
        assert.equal(await lib.acquireLock('d', 'other', 1000), false);
        assert.equal((await lib.withLock('d', assert.fail)).acquired, false);
        await lib.writeExtraKey('k', 1, 60, null, { lock });
        return value;
      });
      assert.ok(outcome.acquired && outcome.value === value);
      for (const job of [
        () => Promise.reject(value),
        () => {
          throw value;
        },
      ]) {
        assert.equal(await rejectionOf(lib.withLock('d', job)), value);
      }
      assert.deepEqual([Object.keys(value), await dataKeys(redis)], [['mine'], ['k']]);
      assert.equal(
        logs.filter((line) => line.includes('withLock')).length,
        profile === 'proxy' ? 1 : 0,
      );
    },
  );

  lockTest(
    "another run's lock is never renewed or released, and fences every write",
    async ({ redis, gateway }) => {
      await redis.run('SET', 'kept', 1);
      for (const call of [
        (lock) => lib.writeExtraKey('k', 1, 60, null, { lock }),
        (lock) => lib.writeExtraKeys([{ key: 'k', data: 1, ttl: 60 }], { lock }),
        (lock) => lib.atomicPublish('k', 1, null, 60, { lock }),
        (lock) => lib.writeSeedMeta('k', 1, null, null, null, null, { lock }),
        (lock) => commandOn(gateway)('DEL kept', { lock, autoPipeline: true }),
        (lock) => lib.redisPipeline(commands('DEL kept'), { lock, atomic: true }),
      ]) {
        await lib.withLock('d', async (lock) => {
          await redis.run('SET', LOCK, 'other');
          await assert.rejects(call(lock), { name: 'LockLostError', nonRetryable: true });
          await aborted(lock);
        });
        assert.deepEqual(await dataKeys(redis), ['kept', LOCK]);
        await redis.run('DEL', LOCK);
      }
      await lib.withLock(
        'd',
        async (lock) => {
          await redis.run('SET', LOCK, 'other');
          await aborted(lock);
          assert.equal(lock.signal.reason.name, 'LockLostError');
        },
        { ttlMs: 400 },
      );
      assert.deepEqual([await redis.run('GET', LOCK), await redis.run('TTL', LOCK)], ['other', -1]);
    },
  );
}

for (const profile of ['upstash', 'proxy']) {
  serverTest(
    `a blocked event loop does not lose the lock (${profile})`,
    async ({ redis }) => {
      await outputOf(`
      import { withLock, writeExtraKey } from 'seed-redis-native';
      await withLock('d', async (lock) => {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
        await writeExtraKey('k', 1, 60, null, { lock });
      }, { ttlMs: 1500 });`);
      assert.deepEqual(await dataKeys(redis), ['k']);
    },
    { profile },
  );
}

serverTest(
  'waitMs waits for the holder, and a signal ends the wait',
  async ({ redis, gateway }) => {
    await redis.run('SET', LOCK, 'other');
    assert.deepEqual(await lib.withLock('d', assert.fail, { waitMs: 100 }), {
      acquired: false,
      holder: 'other',
    });
    const signal = AbortSignal.timeout(100);
    assert.equal(
      await rejectionOf(lib.withLock('d', assert.fail, { waitMs: Infinity, signal })),
      signal.reason,
    );
    gateway.script(pass, pass, (exchange) => redis.run('DEL', LOCK).then(() => pass(exchange)));
    assert.deepEqual(await lib.withLock('d', () => 7, { waitMs: 60_000 }), {
      acquired: true,
      value: 7,
    });
  },
);

onBothTransports('it rejects if Redis cannot be reached', async ({ gateway }) => {
  gateway.otherwise = () => reset;
  await assert.rejects(lib.withLock('d', assert.fail), { message: 'fetch failed' });
});

serverTest('after maxHoldMs the lock runs out', async ({ redis }) => {
  await lib.withLock(
    'd',
    async (lock) => {
      await aborted(lock);
      while (await redis.run('EXISTS', LOCK)) await sleep(10);
      await assert.rejects(lib.writeExtraKey('k', 1, 60, null, { lock }), {
        name: 'LockLostError',
      });
    },
    { ttlMs: 400, maxHoldMs: 300 },
  );
});

serverTest(
  'a fenced write that ran is a success, though the lock went before its retry',
  async ({ redis, gateway }) => {
    await lib.withLock('d', async (lock) => {
      gateway.script(loseReply, (exchange) => redis.run('DEL', LOCK).then(() => pass(exchange)));
      assert.deepEqual(await commandOn(gateway)('INCR n', { lock }), { result: 1 });
    });
  },
);

serverTest('a lock is checked, and is of no use after its job', async ({ gateway }) => {
  const { value: lock } = await lib.withLock('d', (own) => own);
  await assert.rejects(lib.writeExtraKey('k', 1, 60, null, { lock }), { name: 'LockLostError' });
  await assert.rejects(
    lib.writeExtraKey('k', 1, 60, null, { lock: { ...lock } }),
    /lock must be the lock/,
  );
  await assert.rejects(
    lib.withLock('d', () => {}, 60_000),
    /options must be an object/,
  );
  assert.deepEqual([lock.signal.aborted, gateway.requests.length], [false, 2]);
});

serverTest('a job that never settles does not keep the process alive', async ({ redis }) => {
  await outputOf(
    `import { withLock } from 'seed-redis-native'; withLock('d', () => new Promise(() => {}));`,
  );
  assert.ok((await redis.run('PTTL', LOCK)) > 0);
});

serverTest(
  "none of a frozen holder's writes lands once another process has the lock",
  async ({ redis, gateway }) => {
    const contender = (name, job, options) =>
      startScript(`
    import { configure, withLock, writeExtraKey } from 'seed-redis-native';
    configure({ logger: false });
    const write = (lock) => writeExtraKey('k', '${name}', 60, null, { lock, timeoutMs: 1e6 });
    await withLock('d', ${job}, ${options}).catch((error) => console.log(error.name));`);
    // One of the holder's writes is on its way when the holder freezes.
    const onItsWay = gate();
    let writes = 0;
    gateway.otherwise = ({ commands: [words] }) =>
      words.includes('"first"') && (writes += 1) === 3 ? onItsWay : pass;
    const first = contender(
      'first',
      'async (lock) => { for (;;) await write(lock); }',
      '{ ttlMs: 1500 }',
    );
    await onItsWay.arrived;
    first.child.kill('SIGSTOP');
    assert.equal(await redis.run('GET', 'k'), '"first"');

    const second = await contender('second', 'write', '{ waitMs: 60_000 }').result;
    onItsWay.release();
    first.child.kill('SIGCONT');
    assert.deepEqual([second.stdout, (await first.result).stdout], ['', 'LockLostError\n']);
    assert.equal(await redis.run('GET', 'k'), '"second"');
  },
);

serverTest('a write to another database is refused, and does not end the lock', async ({ t }) => {
  const redis = await startRedis();
  const other = await startGateway(redis);
  t.after(() => [other.stop(), redis.stop()]);
  await lib.withLock('d', async (lock) => {
    await rejectionOf(
      lib.writeExtraKey('k', 1, 60, null, { lock, url: other.url, token: other.token }),
    );
    await lib.writeExtraKey('k', 1, 60, null, { lock });
  });
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest(
  'without scripts the lock is checked after the wait for a connection',
  async ({ redis, gateway }) => {
    await lib.withLock('d', async (lock) => {
      await lib.writeExtraKey('first', 1, 60, null, { lock });
      const held = gate();
      gateway.otherwise = ({ commands: [[, key]] }) => (key.startsWith('busy') ? held : pass);
      const busy = range(128, (at) => lib.writeExtraKey(`busy${at}`, 1, 60));
      const fenced = rejectionOf(lib.writeExtraKey('k', 1, 60, null, { lock }));
      await lib.extendExistingTtl('first');
      await redis.run('SET', LOCK, 'other');
      held.release();
      await Promise.all(busy);
      assert.equal((await fenced).name, 'LockLostError');
    });
  },
  { profile: 'proxy' },
);

for (const profile of SERVERS) {
  serverTest(
    `minHoldMs keeps the lock after a short job, however it ends (${profile})`,
    async ({ redis, gateway }) => {
      const [{ withLock }, options] = [lib, { ttlMs: 5000, minHoldMs: 60_000 }];
      const job = () => gateway.script(loseReply);
      assert.deepEqual(await withLock('d', job, options), { acquired: true, value: undefined });
      assert.deepEqual(await withLock('d', job, options), {
        acquired: false,
        holder: await redis.run('GET', LOCK),
      });
      await assert.rejects(
        withLock('failed', () => assert.fail('mine'), options),
        /mine/,
      );
      for (const key of ['seed-lock:d', 'seed-lock:failed']) {
        const left = await redis.run('PTTL', key);
        assert.ok(left > 50_000 && left <= 60_001, `${left} ms`);
      }

      await withLock('long', () => sleep(30), { minHoldMs: 20 });
      assert.equal(await redis.run('EXISTS', 'seed-lock:long'), 0);
      const taken = await withLock('other', () => redis.run('SET', 'seed-lock:other', 1), options);
      assert.deepEqual([taken.lost, await redis.run('PTTL', 'seed-lock:other')], [true, -1]);
    },
    { profile },
  );
}

serverTest('minHoldMs may be longer than a timer can wait', async ({ redis }) => {
  await lib
    .createClient()
    .withLock('d', () => {}, { minHoldMs: 30 * 86_400_000, maxHoldMs: Infinity });
  assert.ok((await redis.run('TTL', 'seed-lock:d')) > 29.9 * 86_400);
});

for (const [profile, exactlyOnce] of [['upstash'], ['upstash', false], ['proxy']]) {
  serverTest(
    `a renewal in flight does not cut minHoldMs short (${profile}, exactlyOnce: ${exactlyOnce})`,
    async ({ redis, gateway }) => {
      let [arrive, landed] = [];
      const arrived = new Promise((resolve) => (arrive = resolve));
      const isRenewal = ({ commands: [words] }) => words.at(-1) === 2000 && !words.includes('NX');
      const slow = ({ runEvenIfAbandoned, send }) => {
        landed = sleep(200).then(async () => send(...(await runEvenIfAbandoned())));
        arrive();
      };
      gateway.otherwise = (request) => (isRenewal(request) ? slow : pass);
      const client = lib.createClient({ exactlyOnce, logger: false });
      await client.withLock('d', () => arrived, { ttlMs: 2000, minHoldMs: 3_600_000 });
      await landed;
      assert.ok((await redis.run('TTL', 'seed-lock:d')) > 3500);
    },
    { profile },
  );
}
