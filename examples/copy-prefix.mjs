// Copies the string keys under a prefix to another database, with their TTLs.
// The source is UPSTASH_REDIS_REST_URL and _TOKEN. The target is TARGET_URL and TARGET_TOKEN.
// usage: node examples/copy-prefix.mjs PREFIX
import { createClient } from 'seed-redis-native';

const [prefix] = process.argv.slice(2);
if (!prefix) {
  console.error('usage: node examples/copy-prefix.mjs PREFIX');
  process.exit(2);
}
const source = createClient();
const target = createClient({ url: process.env.TARGET_URL, token: process.env.TARGET_TOKEN });

/**
 * As text, not as JSON, so that any text is copied exactly. For binary values, use `getBytes`.
 * @param {string} key
 * @returns {Promise<number>} 0 if the key has expired meanwhile
 */
async function copy(key) {
  const [{ result: value }, { result: ttl }] = await source.pipeline([
    ['GET', key],
    ['TTL', key],
  ]);
  if (typeof value !== 'string' || ttl === -2) return 0;
  await target.command([
    'SET',
    key,
    value,
    ...(ttl === -1 ? [] : ['EX', Math.max(1, Number(ttl))]),
  ]);
  return 1;
}

// Characters of a glob in the prefix stand for themselves.
const keys = source.scan({ match: `${prefix.replace(/[*?[\]\\]/g, '\\$&')}*`, type: 'string' });
let copied = 0;
// The calls of these 200 loops are joined into few requests.
const loops = Array.from({ length: 200 }, async () => {
  for await (const key of keys) {
    const count = await copy(key);
    copied += count;
  }
});
await Promise.all(loops);
console.log(`Copied ${copied} keys.`);
