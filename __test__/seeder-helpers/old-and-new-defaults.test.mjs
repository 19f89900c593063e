// Over HTTPS, the safe defaults and the plain ones give the same results, errors, logs and data.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { createAuthority } from '../../scripts/certificates.mjs';
import { loseReply, pass, refuse, reset, status, tearBody, throttle } from '../support/faults.mjs';
import { dataKeys, isGuarded, outputOf, serverTest } from '../support/harness.mjs';
import { UPSTASH_SAYS } from '../support/profiles.mjs';

const authority = createAuthority();
const OLD_DEFAULTS = { exactlyOnce: false, staging: true, neverShorten: false };
const CALLS = [
  "acquireLock('a', 'run', 90_000)",
  "acquireLockSafely('b', 'run', 90_000)",
  "acquireLockSafely('taken', 'run', 90_000)",
  "releaseLock('own', 'run')",
  "releaseLock('taken', 'run')",
  "atomicPublish('data:v1', rows, (all) => all.length > 0, 900, { envelopeMeta })",
  "writeExtraKey('extra', rows, 900, envelopeMeta)",
  "writeExtraKeys([1, 2].map((data) => ({ key: 'part' + data, data, ttl: 900 })))",
  "writeExtraKeyWithMeta('both:v2', rows, 900, 1)",
  "writeSeedMeta('data:v1', 1)",
  "writeFreshnessMetadata('d', 'r', 1)",
  "writeFreshnessMetadataSafely('d', 'safe', 1)",
  "extendExistingTtl(['old'], 9000)",
  "extendExistingTtlDetailed(['old', 'none'], 90_000)",
  "readCanonicalValue('old')",
  "verifySeedKey('list')",
  "readSeedSnapshot('old', { strict: true })",
  "readExistingSeedMeta('d', 'r')",
  "readCanonicalEnvelopeMeta('extra')",
  "redisCommand(url, token, ['SET', 'plain', 'Zürich'])",
  "redisCommand(url, token, ['HSET', 'list', 'f', 1])",
  "redisPipeline([['SET', 'piped', 1], ['EXPIRE', 'piped', 900], ['GET', 'piped']])",
];
const SEND_NOTHING =
  /^(configure|create|stats|wrapFetch|protect|is[A-Z]|parse|PERMANENT|with|default|module)/;

/** Before each call it asks the gateway to stage the next fault. */
const seeder = (settings) => `
  import * as lib from 'seed-redis-native';
  const seen = [];
  const keep = (level) => (line) => seen.push(level + line);
  lib.configure({ ...${JSON.stringify(settings)}, logger: { log: keep('log'), warn: keep('warn'), error: keep('error') } });
  Date.now = () => 1234;
  const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
  const [rows, envelopeMeta] = [[{ city: 'Київ', at: 1e21 }], { fetchedAt: 1, recordCount: 1 }];
  // The guard shows its script here, as it has in any run after the first write.
  await lib.writeExtraKey('first', 1, 900);
  for (const call of [${CALLS.map((call) => `() => lib.${call}`)}]) {
    await fetch(url + '/ping', { headers: { Authorization: 'Bearer ' + token } });
    seen.push(await call().catch(({ name, message, attempts, httpStatus, nonRetryable }) => ({ name, message, attempts, httpStatus, nonRetryable })));
  }
  console.log(JSON.stringify(seen));`;

const always = (fault) => Array(20).fill(fault);
const FAULTS = {
  'no fault': [],
  'a 503': [status(503, 'down')],
  'a 429 and a reset': [throttle('1'), reset],
  'a lost reply': [loseReply],
  'a torn reply': [tearBody],
  'an outage': always(status(503, 'down')),
  'a wrong token': always(refuse('Unauthorized', 401)),
  "a plan's limit": always(refuse(UPSTASH_SAYS.overPlan, 403)),
  'a read-only replica': always(refuse("READONLY You can't write against a read only replica.")),
};

for (const [name, faults] of Object.entries(FAULTS)) {
  serverTest(
    `every seeder helper gives the same on both, with ${name}`,
    async ({ redis, gateway }) => {
      async function run(settings) {
        await redis.run('FLUSHALL');
        await redis.run('MSET', 'seed-lock:taken', 'other', 'seed-lock:own', 'run');
        await redis.run('SET', 'old', '[1]', 'EX', 900);
        await redis.run('RPUSH', 'list', 1);
        let left = [];
        gateway.otherwise = ({ path }) => {
          if (path !== '/ping') return left.shift() ?? pass;
          left = [...faults];
          return pass;
        };
        const seen = JSON.parse(
          await outputOf(seeder(settings), { NODE_EXTRA_CA_CERTS: authority.file }),
        );
        // A staging copy that a fault leaves behind is one of the things that the new defaults mend.
        const keys = (await dataKeys(redis)).filter(
          (key) => settings !== OLD_DEFAULTS || !key.includes(':staging:'),
        );
        const stored = async (key) => [
          key,
          await redis.runExactly(['DUMP', key]),
          Math.round((await redis.run('TTL', key)) / 90),
        ];
        return {
          seen,
          data: await Promise.all(keys.map(stored)),
          wasGuarded: gateway.requests.splice(0).some(isGuarded),
        };
      }
      assert.deepEqual(await run({}), { ...(await run(OLD_DEFAULTS)), wasGuarded: true });
      assert.deepEqual(
        Object.keys(lib).filter(
          (helper) =>
            !SEND_NOTHING.test(helper) && !CALLS.some((call) => call.startsWith(`${helper}(`)),
        ),
        [],
      );
    },
    { tls: authority.issue(), profile: 'upstash' },
  );
}
