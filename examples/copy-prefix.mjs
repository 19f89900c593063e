// Copies the keys under a prefix to another database: every type, with its expiry.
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

// Characters of a glob in the prefix stand for themselves.
const match = `${prefix.replace(/[*?[\]\\]/g, '\\$&')}*`;
console.log(`Copied ${await target.restore(source.dump({ match }))} keys.`);
