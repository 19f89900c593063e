// The other end of every measurement: a real Redis behind the package's gateway, over HTTPS.
import { execFile } from 'node:child_process';
import { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { delay, loseReply, pass, reset, stall, status } from '../lib/testing/faults.js';
import { environmentFor, startGateway } from '../lib/testing/gateway.js';
import { seededRandom } from '../lib/testing/random.js';
import { startRedis } from '../lib/testing/redis-server.js';
import { createAuthority } from '../scripts/certificates.mjs';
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
  /** Every reply but that of the warm-up has no end. */
  endless() {
    const megabyte = Buffer.alloc(1e6, ' ');
    /** @type {import('../lib/testing/gateway.js').Fault} */
    const flood = ({ response }) =>
      new Readable({
        read() {
          this.push(megabyte);
        },
      }).pipe(response);
    return (/** @type {{ path: string }} */ { path }) => (path.includes('warm') ? pass : flood);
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
  /** @type {(request: any) => import('../lib/testing/gateway.js').Fault} */
  let choose = WEATHERS.calm();
  const traffic = { requests: 0, bytes: 0 };
  const gateway = await startGateway(redis, {
    tls: authority.issue(),
    token: 'benchmark-token',
    profile: fastProfile(redis.path),
    chooseFault(request) {
      traffic.requests += 1;
      traffic.bytes += request.bytes;
      return choose(request);
    },
  });
  const env = { ...clientEnv, ...environmentFor(gateway), NODE_EXTRA_CA_CERTS: authority.file };

  return {
    redis,
    gateway,
    traffic,
    /** @param {Weather} weather */
    async reset(weather = 'calm', seed = 1) {
      await redis.runExactly(['FLUSHALL']);
      await redis.runExactly(['CONFIG', 'RESETSTAT']);
      choose = WEATHERS[weather](seed);
      Object.assign(traffic, { requests: 0, bytes: 0 });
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
    stop: () => Promise.all([gateway.stop(), redis.stop()]),
  };
}
