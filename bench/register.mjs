// What `register` adds to the start of a process, and to a program's own requests.
import { execFileSync } from 'node:child_process';
import https from 'node:https';
import { fileURLToPath } from 'node:url';
import { folderOf } from './builds.mjs';
import { inLanes, measure } from './meter.mjs';
import { median } from './table.mjs';
import { keysOf } from './values.mjs';

/** @typedef {import('./workloads.mjs').Workload} Workload */

const STARTS = 40;
const SMALL_MODULE = fileURLToPath(new URL('values.mjs', import.meta.url));
const { UPSTASH_REDIS_REST_URL: url = '', UPSTASH_REDIS_REST_TOKEN } = process.env;
const post = { method: 'POST', headers: { Authorization: `Bearer ${UPSTASH_REDIS_REST_TOKEN}` } };

/** @param {string} NODE_OPTIONS @param {string} cwd */
function timeOfStart(NODE_OPTIONS, cwd) {
  const before = performance.now();
  execFileSync(process.execPath, [SMALL_MODULE], { cwd, env: { NODE_OPTIONS } });
  return performance.now() - before;
}

/** @type {(body: string) => Promise<any>} */
const byFetch = async (body) => (await fetch(url, { ...post, body })).json();

/** @type {typeof byFetch} */
async function byHttps(body) {
  /** @type {import('node:http').IncomingMessage} */
  const response = await new Promise((resolve, reject) =>
    https.request(url, post, resolve).on('error', reject).end(body),
  );
  return JSON.parse(Buffer.concat(await response.toArray()).toString());
}

/**
 * Loading counts. The baseline is the same program on a bare `fetch`.
 * @param {typeof byFetch} sender @param {number} bytes @param {number} count
 * @returns {Workload}
 */
const ownRequests = (sender, bytes, count) => ({
  bytes,
  keys: () => keysOf(count),
  run: (_, value, keys, contestant) =>
    measure(async () => {
      if (contestant !== 'baseline') await import(`${folderOf(contestant)}/register.js`);
      const [send, text] = [contestant === 'baseline' ? byFetch : sender, JSON.stringify(value)];
      await inLanes(1, keys, async (key) => {
        await send(JSON.stringify(['SET', key, text, 'EX', 600]));
        const { result } = await send(JSON.stringify(['GET', key]));
        if (result !== text) throw new Error(`${key} was read back wrongly`);
      });
    }),
});

/** @satisfies {Record<string, Workload>} */
export const preloaded = {
  register: {
    bytes: 0,
    keys: () => [],
    async run(_, __, ___, contestant) {
      const cwd = folderOf(contestant);
      const added = () =>
        timeOfStart('--import=seed-redis-native/register', cwd) - timeOfStart('', cwd);
      return { ms: median(Array.from({ length: STARTS }, added)) };
    },
  },
  smallByFetch: ownRequests(byFetch, 1000, 1000),
  smallByHttps: ownRequests(byHttps, 1000, 1000),
  largeByFetch: ownRequests(byFetch, 500_000, 100),
  largeByHttps: ownRequests(byHttps, 500_000, 100),
};
