// The work that is measured. `run` happens in the contestant's process. The other fields tell the
// server how to behave, and what it must hold afterwards.
import { setTimeout as sleep } from 'node:timers/promises';
import { inLanes, longestStall, measure } from './meter.mjs';
import { keysOf } from './values.mjs';

/**
 * @typedef {import('./contestants/client.mjs').Client} Client
 * @typedef {(tuning?: import('./contestants/client.mjs').Tuning) => Promise<Client>} Connect
 * @typedef {Record<string, number>} Figures
 * @typedef {object} Workload
 * @property {number} bytes the size of each value
 * @property {string[]} keys which hold that value afterwards
 * @property {boolean} [preloaded] whether they hold it beforehand too
 * @property {import('./server.mjs').Weather} [weather]
 * @property {(connect: Connect, value: unknown, keys: string[]) => Promise<Figures>} run
 */

const TTL = 600;
const LARGE_REPEATS = 10;
const SEEDER_RUNS = 200;

/**
 * Leaves loading out of a figure. After its first request `fetch` compiles its parser on other
 * threads, and the pause lets that end.
 * @param {Connect} connect
 */
async function warmedUp(connect) {
  const client = await connect();
  await client.write('warm-up', 1, TTL);
  await sleep(400);
  return client;
}

/** @param {string[]} keys @param {unknown} data */
const entriesOf = (keys, data) => keys.map((key) => ({ key, data, ttl: TTL }));

/** @param {number} lanes @returns {Workload} */
const smallWrites = (lanes) => ({
  bytes: 1000,
  keys: keysOf(1000),
  async run(connect, value, keys) {
    const { write } = await warmedUp(connect);
    return measure(() => inLanes(lanes, keys, (key) => write(key, value, TTL)));
  },
});

/** @param {() => unknown} work */
const measureLarge = async (work) => ({
  ...(await measure(work, LARGE_REPEATS)),
  stallMs: await longestStall(work),
});

/** @param {boolean} batched @returns {Workload} */
const wholeRun = (batched) => ({
  bytes: 20_000,
  keys: keysOf(26),
  weather: 'distant',
  run: (connect, value, [canonical, ...extra]) =>
    measure(async () => {
      const { lock, publish, write, writeMany, read, release } = await connect();
      await lock('bench', 'run');
      await publish(canonical, value, TTL);
      if (batched) await writeMany(entriesOf(extra, value));
      else await inLanes(1, extra, (key) => write(key, value, TTL));
      await write('seed-meta:bench', { fetchedAt: Date.now() }, TTL);
      await read(canonical);
      await release('bench', 'run');
    }),
});

/** @param {import('./contestants/client.mjs').Tuning} tuning @returns {Workload} */
const flakyRuns = (tuning) => ({
  bytes: 1000,
  keys: keysOf(SEEDER_RUNS * 30),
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
    keys: keysOf(1),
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
    keys: keysOf(1),
    async run(connect, value, [key]) {
      const { write } = await warmedUp(connect);
      return measureLarge(() => write(key, value, TTL));
    },
  },
  largeRead: {
    bytes: 3e6,
    keys: keysOf(1),
    preloaded: true,
    async run(connect, value, [key]) {
      const { read } = await warmedUp(connect);
      const figures = await measureLarge(() => read(key));
      if (JSON.stringify(await read(key)) !== JSON.stringify(value)) throw new Error('misread');
      return figures;
    },
  },
  batch: {
    bytes: 1000,
    keys: keysOf(256),
    weather: 'distant',
    async run(connect, value, keys) {
      const { writeMany } = await warmedUp(connect);
      return measure(() => writeMany(entriesOf(keys, value)));
    },
  },
  stalled: {
    bytes: 1000,
    keys: keysOf(1),
    weather: 'stalling',
    async run(connect, value, [key]) {
      const { write } = await connect({ hedgeAfterMs: 500 });
      return measure(() => write(key, value, TTL));
    },
  },
  wholeRun: wholeRun(false),
  wholeRunBatched: wholeRun(true),
  flaky: flakyRuns({}),
  flakyWithoutRetries: flakyRuns({ retries: 0 }),

  // The floors: what the engine costs with no client at all.
  idle: { bytes: 0, keys: [], run: () => measure(() => {}) },
  stringify: { bytes: 3e6, keys: [], run: (_, value) => measureLarge(() => JSON.stringify(value)) },
  parse: {
    bytes: 3e6,
    keys: [],
    run(_, value) {
      const json = Buffer.from(JSON.stringify(value)).toString();
      return measureLarge(() => JSON.parse(json));
    },
  },
};
