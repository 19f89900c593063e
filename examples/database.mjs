// The example's database: Upstash if there are credentials, else a local one that misbehaves.

/** @returns {Promise<{ close: () => void }>} */
export async function openDatabase() {
  if (process.env.UPSTASH_REDIS_REST_URL || process.env.UPSTASH_REDIS_REST_TOKEN) {
    console.log('Using the Upstash credentials from the environment.');
    return { close() {} };
  }

  await import('../scripts/need-redis.mjs');
  const { startRedis } = await import('../__test__/support/redis.mjs');
  const { environmentFor, startGateway } = await import('../__test__/support/gateway.mjs');
  const { pass, stall, status, throttle } = await import('../__test__/support/faults.mjs');
  const redis = await startRedis();
  const gateway = await startGateway(redis);
  gateway.script(stall, pass, status(503), pass, pass, pass, throttle('2'));
  Object.assign(process.env, environmentFor(gateway));
  console.log('No Upstash credentials: using a local Redis, with a stall, a 503 and a 429.');

  return {
    close() {
      gateway.stop();
      redis.stop();
    },
  };
}
