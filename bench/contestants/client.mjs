// What a contestant offers. Each module here exports `connect()`, which gives a `Client`.

/**
 * @typedef {{ key: string, data: unknown, ttl: number }} Entry
 * @typedef {Pick<import('seed-redis-native').Settings, 'retries' | 'hedgeAfterMs' | 'autoPipeline' | 'exactlyOnce' | 'renewLocks'>} Tuning a contestant uses what it has
 * @typedef {object} Client
 * @property {(key: string, data: unknown, ttl: number) => Promise<unknown>} write
 * @property {(entries: Entry[]) => Promise<unknown>} writeMany
 * @property {(key: string) => Promise<unknown>} read
 * @property {(key: string, data: unknown, ttl: number) => Promise<unknown>} publish
 * @property {(domain: string, runId: string) => Promise<unknown>} lock
 * @property {(domain: string, runId: string) => Promise<unknown>} release
 * @property {(domain: string, entries: Entry[]) => Promise<unknown>} [seed] a whole run, in its own best way
 * @property {(entries: Iterable<{ key: string, value: unknown, ttl?: number }>) => Promise<unknown>} [load]
 * @property {(keys: string[]) => Promise<unknown[]>} [readMany]
 * @property {(match: string, rename: (key: string) => string) => Promise<unknown>} [copy] with the TTLs
 * @property {(match: string, rename: (key: string) => string) => Promise<unknown>} [copyHashes] where that needs another loop
 */

const RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";

/**
 * The seeder's helpers, for a contestant that only sends commands.
 * @param {(command: (string | number)[]) => Promise<unknown>} send
 * @returns {Omit<Client, 'read' | 'writeMany'>}
 */
export const helpersOver = (send) => ({
  write: (key, data, ttl) => send(['SET', key, JSON.stringify(data), 'EX', ttl]),
  async publish(key, data, ttl) {
    const [staging, value] = [`${key}:staging:${Math.random()}`, JSON.stringify(data)];
    await send(['SET', staging, value, 'EX', 300]);
    await send(['SET', key, value, 'EX', ttl]);
    await send(['DEL', staging]);
  },
  lock: (domain, runId) => send(['SET', `seed-lock:${domain}`, runId, 'NX', 'PX', 60_000]),
  release: (domain, runId) => send(['EVAL', RELEASE, 1, `seed-lock:${domain}`, runId]),
});
