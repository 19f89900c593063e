import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { rejectionOf, serverTest } from '../support/harness.mjs';

serverTest('a bad argument is refused by name, and nothing is sent', async ({ gateway }) => {
  const { url, token } = gateway;
  const command = (words, options) => lib.redisCommand(url, token, words, options);
  const good = { key: 'k', data: 1, ttl: 60 };
  for (const [call, message] of [
    [() => command([]), /^command must start with/],
    [() => command('GET k'), /^command must be an array/],
    [() => command(['GET', null]), /^command\[1\] .*got null/],
    [() => command(['SET', 'k', undefined]), /^command\[2\] .*got undefined/],
    [() => command(['SET', 'k', {}]), /^command\[2\] .*got an object/],
    [() => command(['SET', 'k', NaN]), /^command\[2\] .*got NaN/],
    [() => command(['GET', 'k'], { timeoutMs: 0 }), /^timeoutMs/],
    [() => command(['GET', 'k'], { idempotent: 'yes' }), /^idempotent/],
    [() => lib.redisPipeline([['PING'], ['GET', []]]), /^commands\[1\]\[1\]/],
    [() => lib.redisPipeline(['GET', 'k']), /^commands\[0\] must be an array/],
    [() => lib.redisPipeline([['PING']], { maxBytes: 0 }), /^maxBytes/],
    [() => lib.writeExtraKey(5, 1, 60), /^key must be a string \(got 5\)/],
    [() => lib.writeExtraKey('k', 1, 0), /^Extra key k: ttl/],
    [() => lib.writeExtraKey('k', () => {}, 60), /^Extra key k: data/],
    [() => lib.writeExtraKey('k', { toJSON() {} }, 60, { fetchedAt: 1 }), /^Extra key k: data/],
    [() => lib.writeExtraKey('k', 'x'.repeat(100 * 2 ** 20), 60), /data .*limit of 100 MiB/],
    [
      () => lib.writeExtraKey('k', 1, 60, null, { timeout: 5 }),
      /^unknown option timeout .*timeoutMs/,
    ],
    [() => lib.writeExtraKey('k', 1, 60, null, { signal: new AbortController() }), /^signal/],
    [() => lib.writeExtraKey('k', 1, 60, null, new AbortController().signal), /\{ signal \}/],
    [() => lib.writeExtraKey('k', 1, 60, null, { url }), /^url and token/],
    [() => lib.writeExtraKeys([good, { ...good, ttl: 1.5 }]), /entries\[1\]\.ttl/],
    [() => lib.writeExtraKeys([good, null]), /^entries\[1\] must be an object/],
    [() => lib.writeExtraKeyWithMeta('k', 1, 60, 1, undefined, -1), /metaTtl/],
    [() => lib.writeSeedMeta(undefined, 1), /^dataKey/],
    [() => lib.writeFreshnessMetadata('d', undefined, 1), /^resource/],
    [() => lib.atomicPublish('k', undefined), /data/],
    [() => lib.atomicPublish('k', 1, 60), /^validate must be a function/],
    [() => lib.atomicPublish('k', 1, null, -5, { beforePublish: assert.fail }), /^ttl/],
    [() => lib.acquireLock('d', undefined, 1000), /^runId/],
    [() => lib.acquireLockSafely('d', 'run'), /^ttlMs/],
    [() => lib.readCanonicalValue(), /^key/],
    [() => lib.readSeedSnapshot(null, { strict: true }), /^key/],
    [() => lib.withRetry(Promise.resolve()), /^fn must be a function/],
    [() => lib.withRetry(assert.fail, -1), /^maxRetries/],
  ]) {
    await assert.rejects(call(), { name: 'TypeError', message, nonRetryable: true, attempts: 0 });
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest(
  'a helper that never rejects logs the cause and gives its failure value',
  async ({ gateway, logs }) => {
    for (const [call, value, cause] of [
      [() => lib.extendExistingTtl(7), false, /keys must be a string or a list/],
      [
        () => lib.extendExistingTtl(['k'], 60, { neverShortn: true }),
        false,
        /unknown option neverShortn/,
      ],
      [() => lib.extendExistingTtl([5]), false, /keys\[0\]/],
      [() => lib.releaseLock(undefined, 'run'), undefined, /domain/],
      [() => lib.writeFreshnessMetadataSafely('d', 5), null, /resource/],
      [() => lib.readExistingSeedMeta('d'), null, /resource/],
      [() => lib.readCanonicalEnvelopeMeta({}), null, /key/],
      [() => lib.readSeedSnapshot(5), null, /key/],
    ]) {
      assert.deepEqual(await call(), value);
      assert.match(logs.splice(0).join(), cause);
    }
    assert.deepEqual(gateway.requests, []);
  },
);

serverTest(
  'an options object that seeders already pass may hold more, with a warning',
  async ({ logs }) => {
    assert.equal((await lib.acquireLockSafely('d', 'run', 1000, { other: 1 })).locked, true);
    assert.match(logs[0], /^warn:.*ignoring unknown option other/);
  },
);

serverTest('bad credentials are named, never quoted', async ({ gateway }) => {
  const { url, token } = gateway;
  for (const [badUrl, badToken, message] of [
    [
      `rediss://default:${token}@localhost:6379`,
      token,
      /^UPSTASH_REDIS_REST_URL must be .*REST URL/,
    ],
    ['localhost:8079', token, /^UPSTASH_REDIS_REST_URL must be .*REST URL/],
    ['127.0.0.1', token, /^UPSTASH_REDIS_REST_URL must be .*REST URL/],
    [`${url}?_token=${token}`, token, /^UPSTASH_REDIS_REST_URL .*no login, query/],
    [url, `${token}\nX-Other: 1`, /^UPSTASH_REDIS_REST_TOKEN cannot be sent as a header/],
    [url, `${token}…`, /^UPSTASH_REDIS_REST_TOKEN cannot be sent as a header/],
    [url, ' \n', /^Missing UPSTASH/],
  ]) {
    Object.assign(process.env, {
      UPSTASH_REDIS_REST_URL: badUrl,
      UPSTASH_REDIS_REST_TOKEN: badToken,
    });
    const error = await rejectionOf(lib.writeExtraKey('k', 1, 60));
    assert.match(error.message, message);
    assert.ok(error.nonRetryable && !error.stack.includes(token));
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest('pasted credentials work like clean ones', async ({ gateway: { url, token } }) => {
  for (const pasted of [
    [` ${url}/\n`, `\t${token}\r\n`],
    [`"${url}"`, `'${token}'`],
    [`\uFEFF${url.toUpperCase()}\u00A0`, `Bearer ${token}`],
  ]) {
    assert.deepEqual(await lib.redisCommand(...pasted, ['PING']), { result: 'PONG' });
  }
});
