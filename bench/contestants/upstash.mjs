// `@upstash/redis` with its defaults, among them pipelining the calls of one tick.
import { Redis } from '@upstash/redis';
import { inLanes } from '../meter.mjs';
import { helpersOver } from './client.mjs';

/** @template Item @param {Item[]} items */
const inThousands = (items) =>
  Array.from({ length: Math.ceil(items.length / 1000) }, (_, at) =>
    items.slice(1000 * at, 1000 * (at + 1)),
  );

/** @returns {import('./client.mjs').Client} */
export function connect() {
  const redis = Redis.fromEnv();
  // For bulk work it is set up by hand: no base64, and four large requests at a time.
  const tuned = Redis.fromEnv({ responseEncoding: false, enableAutoPipelining: false });
  /** @type {import('./client.mjs').Client['write']} */
  const write = (key, data, ttl) => redis.set(key, data, { ex: ttl });
  return {
    ...helpersOver(([name, ...words]) => redis.exec([String(name), ...words])),
    write,
    read: (key) => redis.get(key),
    writeMany: (entries) => Promise.all(entries.map(({ key, data, ttl }) => write(key, data, ttl))),
    load: (entries) =>
      inLanes(4, inThousands([...entries]), (group) => {
        if (!group[0].ttl)
          return tuned.mset(Object.fromEntries(group.map(({ key, value }) => [key, value])));
        const pipeline = tuned.pipeline();
        for (const { key, value, ttl = 0 } of group) pipeline.set(key, value, { ex: ttl });
        return pipeline.exec();
      }),
    async readMany(keys) {
      /** @type {unknown[][]} */
      const groups = [];
      await inLanes(4, [...inThousands(keys).entries()], async ([at, group]) => {
        groups[at] = await tuned.mget(...group);
      });
      return groups.flat();
    },
    copy: (match, rename) =>
      forEachPage(match, async (keys, raw) => {
        const reads = raw.pipeline().mget(...keys);
        for (const key of keys) reads.pttl(key);
        const [values, ...ttls] = /** @type {[string[], ...number[]]} */ (await reads.exec());
        const writes = raw.pipeline();
        keys.forEach((key, at) =>
          writes.set(rename(key), values[at], ttls[at] > 0 ? { px: ttls[at] } : {}),
        );
        await writes.exec();
      }),
    copyHashes: (match, rename) =>
      forEachPage(match, async (keys, raw) => {
        const [reads, writes] = [raw.pipeline(), raw.pipeline()];
        for (const key of keys) reads.hgetall(key).pttl(key);
        const results = /** @type {any[]} */ (await reads.exec());
        keys.map(rename).forEach((key, at) => {
          const [words, ttl] = results.slice(2 * at, 2 * at + 2);
          const fields = Array.from({ length: words.length / 2 }, () => words.splice(0, 2));
          writes.del(key).hset(key, Object.fromEntries(fields));
          if (ttl > 0) writes.pexpire(key, ttl);
        });
        await writes.exec();
      }),
  };
}

/** @param {string} match @param {(keys: string[], raw: Redis) => Promise<void>} copy */
async function forEachPage(match, copy) {
  const raw = Redis.fromEnv({ responseEncoding: false, automaticDeserialization: false });
  let cursor = '0';
  do {
    const [next, keys] = await raw.scan(cursor, { match, count: 1000 });
    cursor = next;
    if (keys.length > 0) await copy(keys, raw);
  } while (cursor !== '0');
}
