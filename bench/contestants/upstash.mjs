// `@upstash/redis` with its defaults, among them pipelining the calls of one tick.
import { Redis } from '@upstash/redis';
import { helpersOver } from './client.mjs';

/** @returns {import('./client.mjs').Client} */
export function connect() {
  const redis = Redis.fromEnv();
  /** @type {import('./client.mjs').Client['write']} */
  const write = (key, data, ttl) => redis.set(key, data, { ex: ttl });
  return {
    ...helpersOver(([name, ...words]) => redis.exec([String(name), ...words])),
    write,
    read: (key) => redis.get(key),
    writeMany: (entries) => Promise.all(entries.map(({ key, data, ttl }) => write(key, data, ttl))),
  };
}
