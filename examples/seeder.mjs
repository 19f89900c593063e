// A whole seeder: one good run, then one whose source is down.
// usage: node examples/seeder.mjs
import {
  atomicPublish,
  extendExistingTtl,
  protectRequests,
  readCanonicalValue,
  redisPipeline,
  stats,
  withLock,
  withRetry,
  writeExtraKey,
  writeExtraKeys,
  writeSeedMeta,
} from 'seed-redis-native';
import { startLocalDatabase } from './database.mjs';

protectRequests();

/** @typedef {{ symbol: string, price: number }} Quote */

const PREFIX = 'seed-redis:example:';
const QUOTES = `${PREFIX}quotes:v1`;
const SUMMARY = `${PREFIX}summary:v1`;
const META = `${PREFIX}meta`;
const TTL = 600;
const FAULTS = /** @type {const} */ ({
  'a stall': 'timeout',
  'a 503': '503',
  'a 429': '429',
  'a lost reply': 'lost-reply',
  'a late request': 'late',
});

/** @param {() => Promise<Quote[]>} fetchQuotes */
const seed = (fetchQuotes) =>
  withLock(`${PREFIX}quotes`, async (lock) => {
    try {
      await publish(await withRetry(fetchQuotes, 1), lock);
    } catch (error) {
      console.log(`  ${error}. Keeping the last good data.`);
      await extendExistingTtl([QUOTES, SUMMARY], 3 * TTL);
    }
  });

/** @param {Quote[]} quotes @param {import('seed-redis-native').Lock} lock */
async function publish(quotes, lock) {
  const envelopeMeta = { fetchedAt: Date.now(), recordCount: quotes.length, state: 'OK' };
  const { skipped } = await meeting('a stall', 'the publish', () =>
    atomicPublish(QUOTES, quotes, (all) => all.length > 0, TTL, { envelopeMeta, lock }),
  );
  if (skipped) throw new Error('the source gave no quotes');

  const entries = quotes.map((data) => ({ key: PREFIX + data.symbol, data, ttl: TTL }));
  await meeting('a 503', 'the extra keys', () => writeExtraKeys(entries, { atomic: true, lock }));
  await meeting('a 429', 'the meta', () =>
    writeSeedMeta(QUOTES, quotes.length, META, TTL, null, null, { lock }),
  );
  console.log('  Runs counted:', await meeting('a lost reply', 'a hand-written fetch', countRun));

  const summarise = (/** @type {string} */ state) =>
    writeExtraKey(SUMMARY, { state }, TTL, null, { lock });
  await meeting('a late request', 'a first summary', () => summarise('partial'));
  await summarise('complete');
  await database?.landLateRequests();
  console.log('  Read back:', JSON.stringify(await readCanonicalValue(SUMMARY)));
}

/** As many seeders have it: no retry, and no word of this package. */
async function countRun() {
  const response = await fetch(`${process.env.UPSTASH_REDIS_REST_URL}/pipeline`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${process.env.UPSTASH_REDIS_REST_TOKEN}` },
    body: JSON.stringify([
      ['HINCRBY', `${PREFIX}runs`, 'quotes', 1],
      ['EXPIRE', `${PREFIX}runs`, TTL],
    ]),
    signal: AbortSignal.timeout(10_000),
  });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return /** @type {{ result: number }[]} */ (await response.json())[0].result;
}

/**
 * Runs a step. On the local database it meets `fault`, and the time that it takes is noted.
 * @template Value
 * @param {keyof typeof FAULTS} fault
 * @param {string} name
 * @param {() => Promise<Value>} step
 */
async function meeting(fault, name, step) {
  database?.fail(FAULTS[fault]);
  const started = performance.now();
  const value = await step();
  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  if (database) costs.push(`  ${`${fault} at ${name}`.padEnd(38)} ${seconds} s`);
  return value;
}

/** @type {string[]} */
const costs = [];
const quotes = [
  { symbol: 'GOLD', price: 2650.4 },
  { symbol: 'OIL', price: 71.2 },
];
const database = await startLocalDatabase();
try {
  console.log('\nA run that publishes:');
  await seed(async () => quotes);

  console.log('\nA run whose source is down:');
  await seed(() => Promise.reject(new Error('the source is down')));

  console.log('\nStored keys:');
  const keys = [QUOTES, SUMMARY, META, ...quotes.map(({ symbol }) => PREFIX + symbol)];
  const ttls = await redisPipeline(keys.map((key) => ['TTL', key]));
  keys.forEach((key, at) => console.log(`  ${key.padEnd(32)} TTL ${ttls[at].result} s`));
  if (costs.length > 0) console.log(['\nWhat each fault cost:', ...costs].join('\n'));
  console.log(`\nBoth runs cost: ${JSON.stringify(stats())}`);
} finally {
  await database?.stop();
}
