// The work that is measured. `run` happens in the contestant's process. The other fields tell the
// server how to behave, and what it must hold afterwards.
import { setTimeout as sleep } from 'node:timers/promises';
import { backups } from './backups.mjs';
import { largeJobs } from './large-jobs.mjs';
import { inLanes, longestStall, measure } from './meter.mjs';
import { preloaded } from './register.mjs';
import { keysOf } from './values.mjs';

/**
 * @typedef {import('./contestants/client.mjs').Client} Client
 * @typedef {import('./contestants/client.mjs').Tuning} Tuning
 * @typedef {(tuning?: Tuning) => Promise<Client>} Connect
 * @typedef {Record<string, number>} Figures
 * @typedef {import('../lib/testing/connection.js').Redis} Redis
 * @typedef {object} Workload
 * @property {number} bytes the size of each value
 * @property {() => string[]} keys which hold that value afterwards
 * @property {() => string[]} [preloaded] the keys which hold it beforehand
 * @property {(redis: Redis, value: string) => Promise<unknown>} [prepare] stores keys of other types
 * @property {(redis: Redis) => Promise<unknown>} [check] throws unless such keys are right afterwards
 * @property {import('./server.mjs').Weather} [weather]
 * @property {(connect: Connect, value: unknown, keys: string[], contestant: string) => Promise<Figures>} run
 */

const TTL = 600;
const LARGE_REPEATS = 10;
const SEEDER_RUNS = 200;
const NATIVE_RUNS = 5000;
/** @type {Tuning} */
const RECOMMENDED = { hedgeAfterMs: 500, renewLocks: true };

/**
 * Leaves loading out of a figure. After its first request `fetch` compiles its parser on other
 * threads, and the pause lets that end.
 * @param {Connect} connect
 * @param {Tuning} [tuning]
 */
async function warmedUp(connect, tuning) {
  const client = await connect(tuning);
  await client.write('warm-up', 1, TTL);
  await sleep(400);
  return client;
}

/** @param {string[]} keys @param {unknown} data */
const entriesOf = (keys, data) => keys.map((key) => ({ key, data, ttl: TTL }));

/** @param {number} lanes @param {Tuning} [tuning] @returns {Workload} */
const smallWrites = (lanes, count = 1000, tuning = {}) => ({
  bytes: 1000,
  keys: () => keysOf(count),
  async run(connect, value, keys) {
    const { write } = await warmedUp(connect, tuning);
    return measure(() => inLanes(lanes, keys, (key) => write(key, value, TTL)));
  },
});

/** @param {() => unknown} work */
const measureLarge = async (work) => ({
  ...(await measure(work, LARGE_REPEATS)),
  stallMs: await longestStall(work),
});

/** @param {number} count @returns {Workload} */
const batchOf = (count) => ({
  bytes: 1000,
  keys: () => keysOf(count),
  async run(connect, value, keys) {
    const { writeMany } = await warmedUp(connect);
    return measure(() => writeMany(entriesOf(keys, value)));
  },
});

/**
 * A run as worldmonitor's seeders make it.
 * @param {Client} client
 * @param {string} domain
 * @param {import('./contestants/client.mjs').Entry[]} entries
 */
async function seedStepByStep(
  { lock, publish, write, read, release },
  domain,
  [canonical, ...extra],
) {
  await lock(domain, 'run');
  await publish(canonical.key, canonical.data, TTL);
  await inLanes(1, extra, ({ key, data }) => write(key, data, TTL));
  await write(`seed-meta:${domain}`, { fetchedAt: Date.now() }, TTL);
  await read(canonical.key);
  await release(domain, 'run');
}

/** @type {typeof seedStepByStep} */
async function seedAtBest(client, domain, entries) {
  const meta = { key: `seed-meta:${domain}`, data: { fetchedAt: Date.now() }, ttl: TTL };
  await (client.seed?.(domain, [...entries, meta]) ?? seedStepByStep(client, domain, entries));
}

/** @param {typeof seedStepByStep} seed @param {Tuning} [tuning] @returns {Workload} */
const wholeRun = (seed, tuning) => ({
  bytes: 20_000,
  keys: () => keysOf(26),
  weather: 'distant',
  run: (connect, value, keys) =>
    measure(async () => seed(await connect(tuning), 'bench', entriesOf(keys, value))),
});

/**
 * Lock, publish, meta, read back and release.
 * @param {number} bytes
 * @param {Tuning} [tuning]
 * @returns {Workload}
 */
const typicalRun = (bytes, tuning) => ({
  ...wholeRun(seedStepByStep, tuning),
  bytes,
  keys: () => keysOf(1),
});

/** @param {number} [ttl] @returns {Workload} */
const writeThenRead = (ttl) => ({
  bytes: 1000,
  keys: () => keysOf(100_000),
  async run(connect, value, keys) {
    const { load, readMany } = await warmedUp(connect);
    return measure(async () => {
      await load?.(keys.map((key) => ({ key, value, ttl })));
      const values = await readMany?.(keys);
      const isRight = values?.length === keys.length && values.every(Array.isArray);
      if (!isRight || JSON.stringify(values.at(-1)) !== JSON.stringify(value))
        throw new Error('misread');
    });
  },
});

/** @param {Tuning} tuning @returns {Workload} */
const flakyRuns = (tuning) => ({
  bytes: 1000,
  keys: () => keysOf(SEEDER_RUNS * 30),
  weather: 'flaky',
  async run(connect, value, keys) {
    const seed = async (/** @type {number} */ run) => {
      const { write } = await connect(tuning);
      await inLanes(1, keys.slice(run * 30, run * 30 + 30), (key) => write(key, value, TTL));
      acknowledgedRuns += 1;
    };
    let acknowledgedRuns = 0;
    await Promise.allSettled(Array.from({ length: SEEDER_RUNS }, (_, run) => seed(run)));
    return { finishedPercent: (100 * acknowledgedRuns) / SEEDER_RUNS };
  },
});

/** @satisfies {Record<string, Workload>} */
export const workloads = {
  firstWrite: {
    bytes: 1000,
    keys: () => keysOf(1),
    run: (connect, value, [key]) => measure(async () => (await connect()).write(key, value, TTL)),
  },
  inSeries: {
    ...smallWrites(1),
    run: (connect, value, keys) =>
      measure(async () => {
        const { write } = await connect();
        await inLanes(1, keys, (key) => write(key, value, TTL));
      }),
  },
  inSeriesWarm: smallWrites(1),
  atOnce: smallWrites(64),
  largeWrite: {
    bytes: 3e6,
    keys: () => keysOf(1),
    async run(connect, value, [key]) {
      const { write } = await warmedUp(connect);
      return measureLarge(() => write(key, value, TTL));
    },
  },
  largeRead: {
    bytes: 3e6,
    keys: () => keysOf(1),
    preloaded: () => keysOf(1),
    async run(connect, value, [key]) {
      const { read } = await warmedUp(connect);
      const figures = await measureLarge(() => read(key));
      if (JSON.stringify(await read(key)) !== JSON.stringify(value)) throw new Error('misread');
      return figures;
    },
  },
  batch: { ...batchOf(256), weather: 'distant' },
  joined: smallWrites(64, 10_048, { autoPipeline: true }),
  manyKeys: batchOf(20_000),
  writeThenRead: writeThenRead(TTL),
  writeThenReadForGood: writeThenRead(),
  distantWrites: { ...smallWrites(1, 100), weather: 'distant' },
  copy: {
    bytes: 1000,
    preloaded: () => keysOf(100_000, 'old'),
    keys: () => keysOf(100_000),
    weather: 'distant',
    async run(connect) {
      const { copy } = await warmedUp(connect);
      return measure(() => copy?.('old:*', (key) => key.replace('old', 'key')));
    },
  },
  ...backups,
  ...largeJobs,
  ...preloaded,
  stalled: {
    bytes: 1000,
    keys: () => keysOf(1),
    weather: 'stalling',
    async run(connect, value, [key]) {
      const { write } = await connect({ hedgeAfterMs: 500 });
      return measure(() => write(key, value, TTL));
    },
  },
  wholeRun: wholeRun(seedStepByStep),
  stallingRun: { ...wholeRun(seedStepByStep, RECOMMENDED), weather: 'threeStalls' },
  typicalRun: typicalRun(20_000),
  typicalLargeRun: typicalRun(1e6),
  typicalHedgedRun: typicalRun(20_000, RECOMMENDED),
  stallsEverywhere: { ...typicalRun(20_000, RECOMMENDED), weather: 'everyOtherStalls' },
  nativeRun: wholeRun(seedAtBest, RECOMMENDED),
  flaky: flakyRuns({}),
  flakyNativeRuns: {
    // Small values, since only the number of requests bears on the outcome.
    bytes: 200,
    keys: () => keysOf(NATIVE_RUNS * 26),
    weather: 'distantAndFlaky',
    async run(connect, value, keys) {
      const client = await connect(RECOMMENDED);
      let finished = 0;
      const seed = (/** @type {number} */ run) =>
        seedAtBest(
          client,
          `bench:${run}`,
          entriesOf(keys.slice(26 * run, 26 * (run + 1)), value),
        ).then(
          () => (finished += 1),
          () => {},
        );
      await inLanes(250, [...Array(NATIVE_RUNS).keys()], seed);
      return { finishedPercent: (100 * finished) / NATIVE_RUNS };
    },
  },

  // The floors: what the engine costs with no client at all.
  idle: { bytes: 0, keys: () => [], run: () => measure(() => {}) },
  bareSocket: {
    ...smallWrites(1),
    async run(_, ...rest) {
      const { connectBare } = await import('./bare-socket.mjs');
      return smallWrites(1).run(/** @type {Connect} */ (connectBare), ...rest);
    },
  },
  jsonOfMany: {
    bytes: 1000,
    keys: () => [],
    run(_, value) {
      const json = Buffer.from(JSON.stringify(value)).toString();
      const values = Array(100_000).fill(value);
      return measure(() => {
        for (const each of values) JSON.stringify(each);
        return values.map(() => JSON.parse(json));
      });
    },
  },
  stringify: {
    bytes: 3e6,
    keys: () => [],
    run: (_, value) => measureLarge(() => JSON.stringify(value)),
  },
  parse: {
    bytes: 3e6,
    keys: () => [],
    run(_, value) {
      const json = Buffer.from(JSON.stringify(value)).toString();
      return measureLarge(() => JSON.parse(json));
    },
  },
};
