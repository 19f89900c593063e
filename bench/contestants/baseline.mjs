// The helpers as a seeder would write them on `fetch`, with the standard retry contract.
import { helpersOver } from './client.mjs';

const PERMANENT = new Set([400, 401, 403, 404, 410, 413, 422, 451]);

/**
 * @param {string} path
 * @param {unknown[]} [command]
 */
async function attempt(path, command) {
  const headers = { Authorization: `Bearer ${process.env.UPSTASH_REDIS_REST_TOKEN}` };
  const post = command && {
    method: 'POST',
    headers: { ...headers, 'Content-Type': 'application/json' },
    body: JSON.stringify(command),
  };
  const response = await fetch(process.env.UPSTASH_REDIS_REST_URL + path, {
    headers,
    ...post,
    signal: AbortSignal.timeout(10_000),
  });
  if (!response.ok) {
    throw Object.assign(new Error(`HTTP ${response.status}: ${await response.text()}`), {
      nonRetryable: PERMANENT.has(response.status),
      retryAfterMs: Number(response.headers.get('Retry-After')) * 1000,
    });
  }
  const { result, error } = /** @type {any} */ (await response.json());
  if (error) throw new Error(error);
  return result;
}

/** @param {import('./client.mjs').Tuning} tuning @returns {import('./client.mjs').Client} */
export function connect({ retries = 2 }) {
  /** @type {typeof attempt} */
  async function send(path, command) {
    for (let retry = 0; ; retry += 1) {
      try {
        return await attempt(path, command);
      } catch (/** @type {any} */ error) {
        if (error.nonRetryable || retry === retries) throw error;
        const wait = Math.max(1000 * 2 ** retry, error.retryAfterMs || 0);
        await new Promise((resolve) => setTimeout(resolve, wait));
      }
    }
  }
  const helpers = helpersOver((command) => send('', command));
  return {
    ...helpers,
    read: async (key) => JSON.parse(await send(`/get/${encodeURIComponent(key)}`)),
    async writeMany(entries) {
      for (const { key, data, ttl } of entries) await helpers.write(key, data, ttl);
    },
  };
}
