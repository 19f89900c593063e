// A whole seeder: one good run, then one whose source is down. Start it with `npm start`.
import { randomUUID } from 'node:crypto';
import {
  acquireLockSafely,
  atomicPublish,
  configure,
  extendExistingTtl,
  readCanonicalValue,
  redisPipeline,
  releaseLock,
  withRetry,
  writeExtraKeys,
  writeExtraKeyWithMeta,
} from 'seed-redis-native';
import { openDatabase } from './database.mjs';

/** @typedef {{ symbol: string, price: number }} Quote */

const PREFIX = 'seed-redis:example:';
const QUOTES = `${PREFIX}quotes:v1`;
const SUMMARY = `${PREFIX}summary:v1`;
const META = `${PREFIX}meta`;
const TTL = 600;

/** @param {() => Promise<Quote[]>} fetchQuotes */
async function seed(fetchQuotes) {
  const runId = randomUUID();
  const { locked } = await acquireLockSafely(`${PREFIX}quotes`, runId, 60_000);
  if (!locked) return;
  try {
    await publish(await withRetry(fetchQuotes, 1));
  } catch (error) {
    console.log(`  ${error}. Keeping the last good data.`);
    await extendExistingTtl([QUOTES, SUMMARY], 3 * TTL, { neverShorten: true });
  } finally {
    await releaseLock(`${PREFIX}quotes`, runId);
  }
}

/** @param {Quote[]} quotes */
async function publish(quotes) {
  const envelopeMeta = { fetchedAt: Date.now(), recordCount: quotes.length, state: 'OK' };
  const { skipped } = await atomicPublish(QUOTES, quotes, (all) => all.length > 0, TTL, {
    envelopeMeta,
  });
  if (skipped) throw new Error('the source gave no quotes');
  await writeExtraKeys(quotes.map((data) => ({ key: PREFIX + data.symbol, data, ttl: TTL })));
  await writeExtraKeyWithMeta(SUMMARY, { count: quotes.length }, TTL, 1, META, TTL);
  console.log('  Read back:', JSON.stringify(await readCanonicalValue(QUOTES)));
}

const quotes = [
  { symbol: 'GOLD', price: 2650.4 },
  { symbol: 'OIL', price: 71.2 },
];
const database = await openDatabase();
configure({ timeoutMs: 2000 });
try {
  console.log('\nA run that publishes:');
  await seed(async () => quotes);

  console.log('\nA run whose source is down:');
  await seed(() => Promise.reject(new Error('the source is down')));

  console.log('\nStored keys:');
  const keys = [QUOTES, SUMMARY, META, ...quotes.map(({ symbol }) => PREFIX + symbol)];
  const ttls = await redisPipeline(keys.map((key) => ['TTL', key]));
  keys.forEach((key, at) => console.log(`  ${key.padEnd(32)} TTL ${ttls[at].result} s`));
} finally {
  database.close();
}
