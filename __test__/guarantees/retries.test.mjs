// The retry contract, for every helper that talks to Redis.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as lib from 'seed-redis-native';
import { reset, stall, status, throttle } from '../support/faults.mjs';
import { onBothTransports, rejectionOf } from '../support/harness.mjs';

const REJECTS = Symbol('rejects');
const seed = { fetchedAt: 1, recordCount: 1, sourceVersion: 'v' };
const freshness = { fetchedAt: 5, recordCount: 1, sourceVersion: 'v' };
const report = (allExtended, extendedKeys, missingKeys, unconfirmedKeys) => ({
  allExtended,
  extendedKeys,
  missingKeys,
  unconfirmedKeys,
});

// `gives` is the success, `fails` an HTTP failure, and `missing` the outcome in an empty database.
const helpers = {
  redisCommand: {
    args: ({ url, token }) => [url, token, ['EXISTS', 'k']],
    gives: { result: 1 },
    fails: REJECTS,
    missing: { result: 0 },
  },
  redisPipeline: {
    args: [[['EXISTS', 'k']]],
    gives: [{ result: 1 }],
    fails: REJECTS,
    missing: [{ result: 0 }],
  },
  writeExtraKey: { args: ['new', 1, 60], creates: 'new', fails: REJECTS },
  writeExtraKeys: { args: [[{ key: 'new', data: 1, ttl: 60 }]], creates: 'new', fails: REJECTS },
  writeExtraKeyWithMeta: {
    args: ['new', 1, 60, 1],
    creates: 'seed-meta:new',
    gives: true,
    fails: REJECTS,
  },
  writeSeedMeta: { args: ['new:v1', 1], creates: 'seed-meta:new', gives: true, fails: false },
  writeFreshnessMetadata: {
    args: ['a', 'b', 1, 'v', 60, 5],
    creates: 'seed-meta:a:b',
    gives: freshness,
    fails: REJECTS,
  },
  writeFreshnessMetadataSafely: {
    args: ['a', 'b', 1, 'v', 60, 5],
    creates: 'seed-meta:a:b',
    gives: freshness,
    fails: null,
  },
  atomicPublish: {
    args: ['new', [1]],
    creates: 'new',
    gives: { payloadBytes: 3, recordCount: 1 },
    fails: REJECTS,
  },
  extendExistingTtl: { args: [['k'], 60], gives: true, fails: false, missing: false },
  extendExistingTtlDetailed: {
    args: [['k'], 60],
    gives: report(true, ['k'], [], []),
    fails: report(false, [], [], ['k']),
    missing: report(false, [], ['k'], []),
  },
  acquireLockSafely: {
    args: ['new', 'run', 60_000],
    creates: 'seed-lock:new',
    gives: { locked: true, skipped: false, reason: null },
    fails: REJECTS,
  },
  releaseLock: { args: ['held', 'run'], deletes: 'seed-lock:held' },
  readCanonicalValue: { args: ['k'], gives: [7], fails: null, missing: null },
  verifySeedKey: { args: ['k'], gives: [7], fails: null, missing: null },
  readExistingSeedMeta: { args: ['d', 'r'], gives: seed, fails: null, missing: null },
  readCanonicalEnvelopeMeta: { args: ['k'], gives: seed, fails: null, missing: null },
  readSeedSnapshot: { args: ['k'], gives: [7], fails: null, missing: null },
};

test('the table leaves out only what never retries a request by itself', () => {
  const inOtherFiles = ['createClient', 'protectRequests', 'withLock', 'wrapFetch'];
  const others = Object.keys(lib).filter(
    (name) =>
      !(name in helpers) &&
      !inOtherFiles.includes(name) &&
      !/^(default|module\.exports)$/.test(name),
  );
  assert.deepEqual(others, [
    'PERMANENT_4XX_STATUSES',
    'acquireLock',
    'configure',
    'isRedisError',
    'isTransientRedisError',
    'parseRetryAfterMs',
    'stats',
    'withRetry',
  ]);
});

const fill = (redis) =>
  redis.run(
    'MSET',
    'k',
    JSON.stringify({ _seed: seed, data: [7] }),
    'seed-meta:d:r',
    JSON.stringify(seed),
    'seed-lock:held',
    'run',
  );
const retryLines = (logs) => logs.filter((line) => line.startsWith('warn:  Retry'));

for (const [name, helper] of Object.entries(helpers)) {
  const call = (gateway) =>
    lib[name](...(Array.isArray(helper.args) ? helper.args : helper.args(gateway)));

  for (const [failure, fault, warning, settings] of [
    [
      'a timeout',
      stall,
      /1\/2 in 1000ms: The operation was aborted due to timeout$/,
      { timeoutMs: 400 },
    ],
    ['a 503', status(503), /1\/2 in 1000ms: .*HTTP 503/],
    ['a 429 with Retry-After', throttle('3'), /1\/2 in 3000ms: .*HTTP 429/],
    ['a reset', reset, /1\/2 in 1000ms: fetch failed \(cause: .+\)$/],
  ]) {
    onBothTransports(`${name} succeeds after ${failure}`, async ({ redis, gateway, logs }) => {
      await fill(redis);
      lib.configure({ ...settings });
      gateway.script(fault);
      assert.deepEqual(await call(gateway), helper.gives);
      assert.match(retryLines(logs)[0], warning);
      if (helper.creates) assert.equal(await redis.run('EXISTS', helper.creates), 1);
      if (helper.deletes) assert.equal(await redis.run('EXISTS', helper.deletes), 0);
    });
  }

  for (const [httpStatus, attempts] of [
    [401, 1],
    [503, 3],
  ]) {
    onBothTransports(
      `${name} gives up on ${httpStatus} after ${attempts} attempt(s)`,
      async ({ gateway, logs }) => {
        gateway.otherwise = () => status(httpStatus);
        if (helper.fails === REJECTS) {
          const error = await rejectionOf(call(gateway));
          assert.deepEqual([error.httpStatus, error.attempts], [httpStatus, attempts]);
        } else {
          assert.deepEqual(await call(gateway), helper.fails);
        }
        assert.deepEqual(
          [gateway.requests.length, retryLines(logs).length],
          [attempts, attempts - 1],
        );
      },
    );
  }

  onBothTransports(`${name} does not retry for a missing key`, async ({ gateway, logs }) => {
    assert.deepEqual(await call(gateway), 'missing' in helper ? helper.missing : helper.gives);
    assert.deepEqual(retryLines(logs), []);
  });
}

onBothTransports(
  'acquireLock makes one attempt, and succeeds when its caller retries',
  async ({ gateway }) => {
    lib.configure({ retries: 5 });
    const acquire = () => lib.acquireLock('d', 'run', 60_000, { retries: 5 });
    gateway.script(status(503), status(503));
    assert.equal((await rejectionOf(acquire())).attempts, 1);
    assert.equal(await lib.withRetry(acquire), true);
    assert.equal(gateway.requests.length, 3);
  },
);

onBothTransports(
  "a caller's withRetry does not turn three attempts into nine",
  async ({ gateway }) => {
    gateway.otherwise = () => status(503);
    await rejectionOf(
      lib.withRetry(() => lib.redisCommand(gateway.url, gateway.token, ['GET', 'k'])),
    );
    assert.equal(gateway.requests.length, 3);
  },
);
