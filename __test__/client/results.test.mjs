// Results that were once wrong, or never came.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as lib from 'seed-redis-native';
import { delay, gate, late, pass, status, throttle } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  namesSent,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  runScript,
  serverTest,
} from '../support/harness.mjs';

const runThen = (answer) => async (exchange) => answer(exchange, await exchange.run());
const syncing = (token, held) =>
  runThen(async ({ send }, reply) => {
    await held;
    send(...reply, { 'Upstash-Sync-Token': token });
  });

for (const profile of ['upstash', 'proxy']) {
  onBothTransports(
    `a lock that was won long ago is renewed first (${profile})`,
    async ({ redis, gateway }) => {
      // Stands in for a TTL that has nearly run out, so that no clock decides the test.
      const age = () => redis.run('PEXPIRE', 'seed-lock:d', 2000);
      gateway.script(runThen(age));
      assert.equal(
        (await lib.acquireLockSafely('d', 'run', 5000, { timeoutMs: 600 })).locked,
        true,
      );
      assert.ok((await redis.run('PTTL', 'seed-lock:d')) > 2000);

      await redis.run('DEL', 'seed-lock:d');
      const takenMeanwhile = runThen(async (exchange, reply) => {
        await redis.run('SET', 'seed-lock:d', 'other');
        await delay(600, ({ send }) => send(...reply))(exchange);
      });
      gateway.script(takenMeanwhile);
      assert.equal(await lib.acquireLock('d', 'run', 5000), false);
    },
    { profile },
  );
}

onBothTransports(
  'without scripts a lock is released by plain commands',
  async ({ redis, gateway, logs }) => {
    for (const [holder, seconds, stays] of [
      ['run', 60, 0],
      ['other', 60, 1],
      ['run', 4, 1],
    ]) {
      await redis.run('SET', 'seed-lock:d', holder, 'EX', seconds);
      await lib.releaseLock('d', 'run');
      assert.equal(await redis.run('EXISTS', 'seed-lock:d'), stays);
    }
    assert.deepEqual(
      [namesSent(gateway), logs],
      [['EVAL', 'GET TTL', 'DEL', 'GET TTL', 'GET TTL'], []],
    );
  },
  { profile: 'proxy' },
);

onBothTransports(
  'a server without /get/ is read by commands from then on',
  async ({ redis, gateway, logs }) => {
    await redis.run('SET', 'k', '[1]');
    assert.deepEqual(
      [await lib.readCanonicalValue('k', { retries: 0 }), await lib.readSeedSnapshot('k')],
      [[1], [1]],
    );
    assert.deepEqual([gateway.requests.map(({ path }) => path), logs], [['/get/k', '/', '/'], []]);
  },
  { profile: 'srh' },
);

onBothTransports(
  'a long list of TTLs is split',
  async ({ redis }) => {
    const keys = range(20_000, (at) => `a-rather-long-prefix:of-a-data-set:v1:record:${at}`);
    await redis.run('MSET', ...keys.flatMap((key) => [key, 1]));
    assert.equal(await lib.extendExistingTtl(keys, 9000), true);
    assert.ok((await redis.run('TTL', keys.at(-1))) > 8000);
  },
  { profile: 'proxy' },
);

onBothTransports('one bad key does not let the others expire', async ({ redis, logs }) => {
  await redis.run('MSET', 'a', 1, 'b', 1);
  assert.equal(await lib.extendExistingTtl(['a', 123]), false);
  assert.match(logs[0], /^error:.*keys\[1\]/);
  const report = await lib.extendExistingTtlDetailed([null, 'b']);
  assert.deepEqual([report.allExtended, report.extendedKeys], [false, ['b']]);
  assert.ok((await redis.run('TTL', 'a')) > 0 && (await redis.run('TTL', 'b')) > 0);
});

serverTest('an integer past 2^53 is an exact BigInt', async ({ redis, gateway }) => {
  await redis.run('SET', 'n', Number.MAX_SAFE_INTEGER - 1);
  const incr = async () => (await commandOn(gateway)('INCR n')).result;
  assert.deepEqual(
    [await incr(), await incr(), await incr()],
    [2 ** 53 - 1, 2n ** 53n, 2n ** 53n + 1n],
  );
  assert.deepEqual(
    await lib.redisPipeline([
      ['DECRBY', 'm', 2n ** 60n + 1n],
      ['GET', 'm'],
    ]),
    [{ result: -(2n ** 60n) - 1n }, { result: '-1152921504606846977' }],
  );
  const { results } = await rejectionOf(lib.redisPipeline(commands('INCR n', 'NOSUCH')));
  assert.equal(results[0].result, 2n ** 53n + 2n);
});

onBothTransports(
  "a slow reply's sync token does not replace a later write's",
  async ({ gateway }) => {
    for (const slowCall of [
      () => lib.readCanonicalValue('k'),
      () => lib.writeExtraKey('a', 1, 60),
    ]) {
      let release;
      const slow = gate(syncing('older', new Promise((resolve) => (release = resolve))));
      gateway.script(slow, syncing('newer'));
      const pending = slowCall();
      await slow.arrived;
      slow.release();
      await lib.writeExtraKey('k', 1, 60);
      release();
      await pending;
      await lib.readCanonicalValue('k');
      assert.equal(gateway.requests.at(-1).headers['upstash-sync-token'], 'newer');
    }
  },
);

serverTest(
  'calls to many other databases cost a database no guarantee',
  async ({ redis, gateway }) => {
    const [send, first] = [commandOn(gateway), late(status(504))];
    gateway.script(syncing('mine'), first);
    await send('SET k 0');
    await rejectionOf(send('SET k 1', { exactlyOnce: 'auto', retries: 0 }));
    for (const at of range(40)) {
      await rejectionOf(lib.redisCommand(`${gateway.url}/${at}`, 'wrong', ['PING']));
    }
    await send('SET k 2', { exactlyOnce: 'auto' });
    assert.equal(gateway.requests.at(-1).headers['upstash-sync-token'], 'mine');
    await first.land();
    assert.equal(await redis.run('GET', 'k'), '2');
  },
);

serverTest('a pipeline settles with more results than one string can hold', async ({ gateway }) => {
  const reply = Buffer.from(`[{"result":"${'x'.repeat(95e6)}"}]`);
  gateway.script(...Array(6).fill(status(200, reply)), status(401));
  const stdout = await outputOf(`
    import { redisPipeline } from 'seed-redis-native';
    redisPipeline(Array(7).fill(['GET', 'k']), { maxBytes: 1, timeoutMs: 60_000 }).catch((error) =>
      console.log(error.httpStatus, error.results.map(({ result }) => result.length).join()));`);
  assert.equal(stdout, `401 ${Array(6).fill(95e6)}\n`);
});

serverTest("waiting on the caller's promise holds nothing open", async ({ redis, gateway }) => {
  gateway.script(status(503));
  gateway.otherwise = () => delay(50, pass);
  await outputOf(`
    import { atomicPublish } from 'seed-redis-native';
    const never = () => new Promise(() => {});
    atomicPublish('a', 1, null, 60, { beforePublish: never });
    atomicPublish('k', 1, null, 60, { beforePublish: () => new Promise((go) => setTimeout(go, 50)) });`);
  assert.deepEqual(await redis.run('KEYS', '*'), ['k']);
});

serverTest('a 100 MB value is written with 1 GiB of memory', async ({ redis }) => {
  const under = ['sh', '-c', 'ulimit -d 1048576 && exec "$@"', 'sh'];
  const { code, signal } = await runScript(
    `
    import { writeExtraKey } from 'seed-redis-native';
    await writeExtraKey('k', 'x'.repeat(1e8), 60, null, { timeoutMs: 60_000 });`,
    {},
    { under },
  );
  assert.deepEqual([code, signal, await redis.run('STRLEN', 'k')], [0, null, 1e8 + 2]);
});

test('parseRetryAfterMs reads the dates that Date.parse reads', (t) => {
  t.mock.method(Date, 'now', () => Date.parse('2027-01-05T09:59:30Z'));
  for (const date of [
    'Tue, 5 Jan 2027 10:00:00 +0000',
    '5 Jan 2027 11:00 +0100',
    'Tue, 05 Jan 2027 10:00:00 UTC',
    '2027-01-05T10:00:00Z',
    '2027-01-05T12:00:00.000+02:00',
  ]) {
    assert.equal(lib.parseRetryAfterMs(date), Date.parse(date) - Date.now(), date);
  }
});

onBothTransports("a 429's ISO date is obeyed", async ({ gateway }) => {
  gateway.script(throttle('2100-01-01T00:00:00Z'));
  await assert.rejects(commandOn(gateway)('PING', { retries: 0 }), { retryAfterMs: 60_000 });
});
