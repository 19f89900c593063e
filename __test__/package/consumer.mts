// Compiled under `strict` by types.test.mjs, and never run.
import { Redis } from '@upstash/redis';
import * as lib from 'seed-redis-native';
import 'seed-redis-native/register';
import { startDatabase } from 'seed-redis-native/testing';

const quotes = [{ symbol: 'OIL', price: 71 }];
lib.configure({ transport: 'fetch', logger: console, url: 'https://localhost', token: 't' });
await lib.writeExtraKey('k', quotes, '60', { fetchedAt: 1 }, { signal: AbortSignal.timeout(1) });

const published = await lib.atomicPublish('k', quotes, (all) => all[0].price > 0);
const lock = await lib.acquireLockSafely('d', 'run', 1000, { maxRetries: 1 });
const read = await lib.readCanonicalValue<typeof quotes>('k');
const snapshot = await lib.readSeedSnapshot<number>('k', { includeEnvelopeMeta: true });
const [plain] = await lib.redisPipeline<number>([['INCR', 'n']]);
const [kept] = await lib.redisPipeline<number>([['INCR', 'n']], { keepErrors: true });

(await lib.extendExistingTtl(new Set(['k']))) satisfies boolean;
(await lib.withRetry(async () => 'text')) satisfies string;
(published.skipped ? 0 : published.recordCount) satisfies number | null;
(lock.skipped ? lock.reason : 'none') satisfies string;
read?.[0].price satisfies number | undefined;
snapshot?.data satisfies number | undefined;
plain.result satisfies number;

// @ts-expect-error The entry may be an error.
kept.result satisfies number;
// @ts-expect-error A missing key is null.
read satisfies typeof quotes;
// @ts-expect-error The URL needs its token.
lib.configure({ url: 'https://localhost' });
// @ts-expect-error There is no such transport.
lib.configure({ transport: 'http' });
// @ts-expect-error The TTL is required.
await lib.writeExtraKey('k', quotes);
// @ts-expect-error Null is no argument.
await lib.redisCommand('u', 't', ['GET', null]);

const client = lib.createClient({
  url: process.env.URL,
  token: process.env.TOKEN,
  exactlyOnce: true,
});
const ran = await client.withLock('d', (own) =>
  client.setMany([{ key: 'k', value: 1 }], { lock: own }),
);
(ran.acquired ? ran.value : 0) satisfies number;
(await client.getMany<string>(['k'])) satisfies (string | null)[];
(await client.deleteMany(client.scan({ match: 'k*' }))) satisfies number;
(await client.pipeline<number>([['INCR', 'n']]))[0].result satisfies number;
(await new Redis(client.requester).incr('n')) satisfies number;
lib.protectRequests();
globalThis.fetch = lib.wrapFetch(globalThis.fetch, { hedgeAfterMs: 500 });

// @ts-expect-error A missing key is null.
(await client.get<number>('k')) satisfies number;
// @ts-expect-error The TTL is an option.
await client.set('k', 1, 60);

lib.configure({ exactlyOnce: 'auto', renewLocks: true, hedgeAfterMs: undefined });
const cached = lib.createClient({ values: 'upstash', logger: undefined });
(await cached.getBytes('k', { signal: undefined }))?.toString('base64') satisfies
  string | undefined;
(await cached.command<Buffer>(['GETSET', 'k', Buffer.of(1)], { bytes: true }))
  .result satisfies Buffer;
(await cached.update<number>('n', async (count) => (count ?? 0) + 1)) satisfies number;
(await cached.restore(client.dump({ match: 'k*', cursor: undefined }))) satisfies number;
await cached.pipe([['SADD', 's', 1]], { onProgress: ({ resumeAt }) => resumeAt.toFixed() });
await cached.withLock('d', () => {}, { minHoldMs: 60_000, waitMs: undefined });
(lib.stats().billedCommands + cached.stats().responseBytes) satisfies number;
for await (const row of cached.dump()) row.expiresAt satisfies number | null | undefined;

// @ts-expect-error The key may be missing.
await cached.update<number>('n', (count) => count + 1);
// @ts-expect-error Only a lone command takes bytes.
await cached.pipe([['SET', 'k', Buffer.of(1)]]);

const shop = lib.createClient({ prefix: 'shop:' });
const [count, name] = await shop.pipeline<[number, string | null]>([
  ['INCR', 'n'],
  ['GET', 'k'],
]);
count.result satisfies number;
name.result satisfies string | null;
const [refused] = await shop.pipeline<[number]>([['INCR', 'n']], { keepErrors: true });
refused.error satisfies string | undefined;
(await shop.pipeline<string[]>([['HKEYS', 'h']]))[0].result satisfies string[];
for await (const [, score] of shop.entries<[string, number]>('z')) score satisfies number;
const filter: lib.ScanFilter = { match: 'k*' };
shop.scan(filter);
shop.scan();

// @ts-expect-error An unset variable would match every key.
shop.scan({ match: process.env.UNSET });
// @ts-expect-error The same.
shop.dump({ type: process.env.UNSET });
// @ts-expect-error A misspelt filter would match every key too.
shop.scan({ pattern: 'k*', count: 1 });
// @ts-expect-error The first result is a number.
count.result satisfies string;

try {
  await cached.setMany([{ key: 'k', value: 1, ttl: undefined }]);
} catch (error) {
  // @ts-expect-error It may be anything.
  error.attempts satisfies number;
  if (!lib.isRedisError(error)) throw error;
  error.attempts satisfies number;
  (error.mayHaveRun ?? false) satisfies boolean;
  (error.resumeAt ?? error.ranCount ?? 0) satisfies number;
  (error.cursor ?? error.failures?.[0]?.key ?? error.cause?.code) satisfies string | undefined;
}

await using database = await startDatabase({ faultRate: 0.1, seed: undefined });
database.fail('late', { times: 2, when: ([[first]]) => first === 'SET' });
lib.createClient({ url: database.url, token: database.token });
// @ts-expect-error There is no such fault.
database.fail('500');
