// The client's side of bench/growth.mjs: does one case, and prints its figures.
// usage: growth-cases.mjs CASE SIZE
import * as seedRedis from 'seed-redis-native';
import { inLanes, measure, peakMegabytes } from './meter.mjs';
import { keysOf, valueOf } from './values.mjs';

const TTL = 600;
const small = valueOf(1000);

/** Each prepares its input, and gives the work to measure. */
const cases = {
  /** @param {number} bytes */
  write(bytes) {
    const value = valueOf(bytes);
    return () => seedRedis.writeExtraKey('key:0', value, TTL);
  },
  read: () => async () => {
    if (!(await seedRedis.readCanonicalValue('key:0'))) throw new Error('nothing was read');
  },
  /** @param {number} count */
  extend(count) {
    const keys = keysOf(count);
    return async () => {
      if (!(await seedRedis.extendExistingTtl(keys, TTL))) throw new Error('not all extended');
    };
  },
  /** @param {number} count */
  batch(count) {
    const data = valueOf(12_000);
    const entries = keysOf(count).map((key) => ({ key, data, ttl: TTL }));
    return () => seedRedis.writeExtraKeys(entries);
  },
  /** The last calls wait for a connection longer than this timeout. @param {number} count */
  burst(count) {
    seedRedis.configure({ timeoutMs: 1000, retries: 0 });
    return () => Promise.all(keysOf(count).map((key) => seedRedis.writeExtraKey(key, small, TTL)));
  },
  /** @param {number} count */
  endurance(count) {
    seedRedis.configure({ baseDelayMs: 1, retries: 1, hedgeAfterMs: 10 });
    const calls = [
      (/** @type {string} */ key) => seedRedis.writeExtraKey(key, small, 1),
      (/** @type {string} */ key) => seedRedis.readCanonicalValue(key, { signal }),
      (/** @type {string} */ key) => seedRedis.extendExistingTtl(key, 1),
    ];
    const { signal } = new AbortController();
    let made = 0;
    const call = () => calls[(made += 1) % calls.length](`key:${made}`).catch(() => {});
    return async () => {
      const thousand = Array.from({ length: 1000 });
      for (let done = 0; done < count; done += 1000) {
        await inLanes(32, thousand, call);
        globalThis.gc?.();
      }
    };
  },
  endless: () => async () => {
    const reading = seedRedis.readSeedSnapshot('key:0', { strict: true });
    const error = await reading.catch((/** @type {Error} */ reason) => reason);
    if (!/256 MiB/.test(String(error))) throw new Error(`not refused: ${error}`);
  },
};

const [name, size] = process.argv.slice(2);
seedRedis.configure({ logger: false });
await seedRedis.readExistingSeedMeta('warm', 'up');
const work = cases[/** @type {keyof typeof cases} */ (name)](Number(size));
const before = peakMegabytes();
const figures = await measure(work);
console.log(JSON.stringify({ ...figures, addedMb: figures.peakMb - before }));
