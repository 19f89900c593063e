import assert from 'node:assert/strict';
import { extendExistingTtl, extendExistingTtlDetailed } from 'seed-redis-native';
import { loseReply } from '../support/faults.mjs';
import { onBothTransports, serverTest } from '../support/harness.mjs';

const KEYS = ['short', 'long', 'permanent'];
async function fill(redis) {
  await redis.run('SET', 'short', 1, 'EX', 100);
  await redis.run('SET', 'long', 1, 'EX', 9000);
  await redis.run('SET', 'permanent', 1);
}
const roughTtls = (redis) =>
  Promise.all(
    KEYS.map((key) =>
      redis.run('TTL', key).then((ttl) => (ttl < 0 ? ttl : Math.ceil(ttl / 100) * 100)),
    ),
  );

serverTest('by default every key gets the TTL, and any iterable lists them', async ({ redis }) => {
  await fill(redis);
  assert.equal(await extendExistingTtl(KEYS.values()), true);
  assert.deepEqual(await roughTtls(redis), [600, 600, 600]);
});

onBothTransports('neverShorten leaves a longer TTL, or none, alone', async ({ redis, gateway }) => {
  await fill(redis);
  gateway.script(loseReply);
  assert.equal(await extendExistingTtl(KEYS, 600, { neverShorten: true }), true);
  assert.deepEqual(await roughTtls(redis), [600, 9000, -1]);
  assert.deepEqual(
    await extendExistingTtlDetailed([...KEYS, 'gone'], 600, { neverShorten: true }),
    {
      allExtended: false,
      extendedKeys: KEYS,
      missingKeys: ['gone'],
      unconfirmedKeys: [],
    },
  );
});
