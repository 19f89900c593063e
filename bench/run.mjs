// Measures this package against its peers, and prints the table of docs/performance.md.
// usage: npm run bench [-- --runs 5 --only WORKLOAD_REGEX --against baseline,https --node PATH]
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { read, root } from '../scripts/run.mjs';
import { startServer } from './server.mjs';
import { CONTESTANTS, markdownTable, median, ROWS, rounded, withSpread } from './table.mjs';
import { valueOf } from './values.mjs';
import { workloads } from './workloads.mjs';

/** @typedef {import('./table.mjs').WorkloadName} WorkloadName */

const PATIENCE_MS = 30_000;
const { values: flags } = parseArgs({
  options: {
    runs: { type: 'string', default: '5' },
    only: { type: 'string', default: '' },
    against: { type: 'string', default: 'baseline,upstash,https' },
    node: { type: 'string', default: process.execPath },
  },
});
const contestants = ['seed-redis-native', ...flags.against.split(',').filter(Boolean)];
const rows = ROWS.filter(({ workload }) => new RegExp(flags.only).test(workload));
const nodeVersion = read(flags.node, ['--version']).trim();
if (!nodeVersion.startsWith('v24.')) {
  console.error(`The documented figures are from Node 24, not ${nodeVersion}. See --node.`);
}

/**
 * Runs one contestant once, and checks what it stored.
 * @param {WorkloadName} name
 * @param {string} contestant
 * @param {number} seed
 */
async function trial(name, contestant, seed) {
  /** @type {import('./workloads.mjs').Workload} */
  const { bytes, keys, preloaded, weather } = workloads[name];
  const value = JSON.stringify(valueOf(bytes));
  await server.reset(weather, seed);
  if (preloaded) await server.redis.run('MSET', ...keys.flatMap((key) => [key, value]));

  const command = [flags.node, join(root, 'bench/trial.mjs'), name, contestant];
  const figures = await server.runClient(command, PATIENCE_MS);
  if (figures && keys.length > 0) {
    /** @type {string[]} */
    const stored = await server.redis.run('MGET', ...keys);
    const storedPercent = (100 * stored.filter((each) => each === value).length) / keys.length;
    if (storedPercent < (figures.finishedPercent ?? 100)) {
      throw new Error(`${contestant} stored only ${storedPercent}% of the keys of ${name}`);
    }
  }
  return figures;
}

/**
 * The entrants take turns, so that a slow spell of the machine is shared.
 * @param {WorkloadName} name
 * @param {string[]} entrants
 */
async function contest(name, entrants) {
  /** @type {Map<string, import('./workloads.mjs').Figures[]>} */
  const results = new Map(entrants.map((entrant) => [entrant, []]));
  for (let run = 1; run <= Number(flags.runs); run += 1) {
    console.error(`${name}: run ${run} of ${flags.runs}`);
    for (const [entrant, runs] of results) {
      const figures = await trial(name, entrant, run);
      if (figures) runs.push(figures);
      else results.delete(entrant);
    }
  }
  return results;
}

const server = await startServer();
/** @type {Map<WorkloadName, Awaited<ReturnType<typeof contest>>>} */
const results = new Map();
for (const { workload, floor } of rows) {
  if (!results.has(workload)) results.set(workload, await contest(workload, contestants));
  if (floor) results.set(floor, await contest(floor, ['none']));
}
server.stop();

const lines = rows.map(({ title, workload, figure, floor }) => {
  /** @param {string} entrant */
  const samplesOf = (entrant, name = workload) =>
    results
      .get(name)
      ?.get(entrant)
      ?.map((figures) => figures[figure]);
  const [ours, baseline] = [samplesOf('seed-redis-native'), samplesOf('baseline')];
  const isCost = figure !== 'finishedPercent';
  const floorSamples = floor && samplesOf('none', floor);
  return [
    title,
    ...contestants.map((contestant) => {
      const samples = samplesOf(contestant);
      return samples ? withSpread(samples) : `no answer in ${PATIENCE_MS / 1000} s`;
    }),
    ours && baseline && isCost ? `${rounded(median(baseline) / median(ours))}×` : '',
    floorSamples ? rounded(median(floorSamples)) : '',
  ];
});
const names = contestants.map(
  (name) => CONTESTANTS[/** @type {keyof typeof CONTESTANTS} */ (name)],
);
console.log(`\nNode ${nodeVersion}, ${cpus().length} × ${cpus()[0].model}, ${flags.runs} runs\n`);
console.log(markdownTable(['Work', ...names, 'Times better than the baseline', 'Floor'], lines));
