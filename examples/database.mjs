// The example's database: Upstash if there are credentials, else a local one that misbehaves.

/**
 * @typedef {'a stall' | 'a 503' | 'a 429' | 'a lost reply' | 'a late request'} Fault
 * @typedef {object} Database
 * @property {(fault: Fault) => boolean} expect makes the next request meet it, if the database is local
 * @property {() => Promise<unknown>} landLateRequest
 * @property {() => void} close
 */

/** @returns {Promise<Database>} */
export async function openDatabase() {
  if (process.env.UPSTASH_REDIS_REST_URL || process.env.UPSTASH_REDIS_REST_TOKEN) {
    console.log('Using the Upstash credentials from the environment.');
    return { expect: () => false, async landLateRequest() {}, close() {} };
  }

  await import('../scripts/need-redis.mjs');
  const { startRedis } = await import('../__test__/support/redis.mjs');
  const { environmentFor, startGateway } = await import('../__test__/support/gateway.mjs');
  const { late, loseReply, stall, status, throttle } =
    await import('../__test__/support/faults.mjs');
  const redis = await startRedis();
  const gateway = await startGateway(redis, { profile: 'upstash' });
  Object.assign(process.env, environmentFor(gateway));
  console.log('No Upstash credentials: using a local Redis, behind a gateway that misbehaves.');

  const lateRequest = late();
  const faults = {
    'a stall': stall,
    'a 503': status(503),
    'a 429': throttle('2'),
    'a lost reply': loseReply,
    'a late request': lateRequest,
  };
  return {
    expect(fault) {
      gateway.script(faults[fault]);
      return true;
    },
    landLateRequest: lateRequest.land,
    close() {
      gateway.stop();
      redis.stop();
    },
  };
}
