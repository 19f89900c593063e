// One seeder on each kind of server: on the defaults, and on the recommended settings.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import * as lib from 'seed-redis-native';
import { environmentFor } from '../support/gateway.mjs';
import { dataKeys, outputOf, runScript, serverTest } from '../support/harness.mjs';
import { startSlowLink } from '../support/link.mjs';
import { SERVERS } from '../support/profiles.mjs';

/** The recommended settings, and those for a job that must never have a late write. */
const TUNED = [
  "{ exactlyOnce: 'auto', hedgeAfterMs: 500, staging: false, renewLocks: true }",
  '{ exactlyOnce: true, hedgeAfterMs: 500, staging: false }',
].map(
  (settings) => `lib.configure(${settings}); globalThis.fetch = lib.wrapFetch(globalThis.fetch);`,
);

/** Prints what each step gave, or `failed`. */
const seeder = (settings, largeBytes) => `
  import * as lib from 'seed-redis-native';
  lib.configure({ logger: false });
  ${settings}
  Date.now = () => 1234;
  const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
  const byHand = async (path, body) => {
    const init = { headers: { Authorization: 'Bearer ' + token, 'Content-Type': 'application/json' }, signal: AbortSignal.timeout(15_000) };
    const response = await fetch(url + path, { ...init, method: 'POST', body: JSON.stringify(body) });
    return [response.status, await response.json()];
  };
  const [rows, large] = [[{ city: 'Zürich', at: 1e21 }], 'x'.repeat(${largeBytes})];
  const steps = [
    () => lib.acquireLockSafely('d', 'run', 120_000),
    () => lib.atomicPublish('data:v1', rows, (all) => all.length > 0, 600, { envelopeMeta: { fetchedAt: 1, recordCount: 1 } }),
    () => lib.writeExtraKeyWithMeta('extra:v1', rows, 600, 1),
    () => lib.writeExtraKeys([1, 2].map((data) => ({ key: 'part:' + data, data, ttl: 600 }))),
    () => lib.writeExtraKey('large', large, 600),
    () => lib.readCanonicalValue('large').then((value) => value?.length),
    () => byHand('/pipeline', [['SET', 'hand', large, 'EX', 600], ['INCR', 'runs'], ['TTL', 'none']]),
    () => byHand('', ['SET', 'once', 1, 'NX']),
    () => lib.writeFreshnessMetadata('d', 'r', 1),
    () => lib.extendExistingTtlDetailed(['data:v1', 'none'], 9000),
    () => lib.verifySeedKey('data:v1'),
    () => lib.releaseLock('d', 'run'),
  ];
  const results = [];
  for (const step of steps) results.push(await step().catch(() => 'failed'));
  console.log(JSON.stringify(results));`;

async function outcomeOf(redis, source, env) {
  await redis.run('FLUSHALL');
  const results = JSON.parse((await runScript(source, env)).stdout);
  const keys = await dataKeys(redis);
  const hundreds = async (key) => Math.ceil((await redis.run('TTL', key)) / 100);
  return {
    results,
    keys,
    ttls: await Promise.all(keys.map(hundreds)),
    values: await redis.run('MGET', ...keys),
  };
}

for (const profile of SERVERS) {
  for (const [conditions, largeBytes, bytesASecond] of [
    ['', 1000],
    [', with an 8 MB value', 8e6],
    [', on a slow link', 300_000, 300_000],
  ]) {
    serverTest(
      `the recommended settings do no harm (${profile}${conditions})`,
      async ({ t, redis, gateway }) => {
        const link = bytesASecond && (await startSlowLink(gateway, bytesASecond));
        t.after(() => link?.stop());
        const env = environmentFor(link ?? gateway);
        const { values, ...plain } = await outcomeOf(redis, seeder('', largeBytes), env);
        for (const settings of TUNED) {
          const { values: ownValues, ...tuned } = await outcomeOf(
            redis,
            seeder(settings, largeBytes),
            env,
          );
          assert.deepEqual(tuned, plain);
          assert.ok(isDeepStrictEqual(ownValues, values));
        }

        // Only the proxy's size limit fails anything.
        const failures = plain.results.filter((result) => result === 'failed').length;
        assert.equal(failures, profile === 'proxy' && largeBytes > 2 ** 20 ? 2 : 0);
        assert.deepEqual(plain.results.at(-2), [{ city: 'Zürich', at: 1e21 }]);
        assert.ok(!plain.keys.includes('seed-lock:d'));
      },
      { profile },
    );
  }
}

serverTest('an atomic batch under withLock is three requests', async ({ redis, gateway }) => {
  const entries = ['quotes:v1', 'seed-meta:quotes'].map((key) => ({ key, data: 1, ttl: 600 }));
  await lib.withLock('quotes', (lock) => lib.writeExtraKeys(entries, { atomic: true, lock }));
  assert.deepEqual(
    [gateway.requests.length, await dataKeys(redis)],
    [3, ['quotes:v1', 'seed-meta:quotes']],
  );
});

serverTest('a batch is one request, which the attempt channel shows', async ({ redis }) => {
  const stdout = await outputOf(`import { subscribe } from 'node:diagnostics_channel';
    import { writeExtraKeys } from 'seed-redis-native';
    subscribe('seed-redis:attempt', (it) => console.log(it.label, it.attempt, it.outcome));
    await writeExtraKeys(['a', 'b'].map((key) => ({ key, data: [key], ttl: 60 })));`);
  assert.equal(stdout, 'Extra keys 1 ok\n  Extra keys: 2 written\n');
  assert.equal(await redis.run('GET', 'b'), '["b"]');
});
