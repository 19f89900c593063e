// Compiled under `strict` by types.test.mjs, and never run.
import { Redis } from '@upstash/redis';
import * as lib from 'seed-redis-native';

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
globalThis.fetch = lib.wrapFetch(globalThis.fetch, { hedgeAfterMs: 500 });

// @ts-expect-error A missing key is null.
(await client.get<number>('k')) satisfies number;
// @ts-expect-error The TTL is an option.
await client.set('k', 1, 60);
