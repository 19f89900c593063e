// The other end of every measurement: a real Redis behind the tests' gateway, over HTTPS.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createAuthority } from '../__test__/support/certificates.mjs';
import { delay, loseReply, pass, reset, stall, status } from '../__test__/support/faults.mjs';
import { environmentFor, startGateway } from '../__test__/support/gateway.mjs';
import { seededRandom } from '../__test__/support/random.mjs';
import { startRedis } from '../__test__/support/redis.mjs';
import '../scripts/need-redis.mjs';
import { fastProfile } from './fast-profile.mjs';

/** Each gives a function that chooses the fault for the next request. */
const WEATHERS = {
  calm: () => () => pass,
  distant: () => () => delay(20),
  stalling() {
    const faults = [stall];
    return () => faults.pop() ?? pass;
  },
  /** The first request of the lock, of the publish and of one extra key stalls. */
  threeStalls() {
    const keys = new Set(['seed-lock:bench', 'key:0', 'key:5']);
    return (/** @type {{ commands: string[][] }} */ { commands: [words] }) =>
      words.some((word) => keys.delete(word)) ? stall : delay(20);
  },
  everyOtherStalls() {
    let count = 0;
    return () => ((count += 1) % 2 ? stall : delay(20));
  },
  distantAndFlaky(/** @type {number} */ seed) {
    const random = seededRandom(seed);
    return () => delay(20, [status(503), reset, loseReply][random.below(60)] ?? pass);
  },
  flaky(/** @type {number} */ seed) {
    const random = seededRandom(seed);
    return () => [status(503), reset][random.below(40)] ?? pass;
  },
};
/** @typedef {keyof typeof WEATHERS} Weather */

/** @param {Record<string, string>} [clientEnv] */
export async function startServer(clientEnv) {
  const authority = createAuthority();
  const redis = await startRedis();
  /** @type {any} */
  const gateway = await startGateway(redis, {
    tls: authority.issue(),
    record: false,
    profile: fastProfile(redis.path),
  });
  const env = { ...clientEnv, ...environmentFor(gateway), NODE_EXTRA_CA_CERTS: authority.file };

  return {
    redis,
    gateway,
    /** @param {Weather} weather */
    async reset(weather = 'calm', seed = 1) {
      await redis.run('FLUSHALL');
      const choose = WEATHERS[weather](seed);
      await redis.run('CONFIG', 'RESETSTAT');
      [gateway.requestCount, gateway.requestBytes] = [0, 0];
      gateway.otherwise = (/** @type {any} */ request) => {
        gateway.requestCount += 1;
        gateway.requestBytes += request.bytes;
        return choose(request);
      };
    },
    /**
     * Runs a client in a fresh process, and gives the JSON that it prints.
     * @param {string[]} command
     * @param {number} timeout
     * @returns {Promise<Record<string, number> | undefined>} nothing if it ran out of time
     */
    async runClient([program, ...args], timeout) {
      const options = { env: { ...env, PATH: process.env.PATH }, timeout };
      try {
        return JSON.parse((await promisify(execFile)(program, args, options)).stdout);
      } catch (/** @type {any} */ error) {
        if (error.killed) return undefined;
        throw error;
      }
    },
    stop() {
      gateway.stop();
      redis.stop();
    },
  };
}
