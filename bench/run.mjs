// Measures this package against its peers, and prints the tables of docs/performance.md.
// usage: npm run bench [-- --runs 5 --only WORKLOAD_REGEX --against baseline,https --node PATH]
//        npm run bench -- --build FOLDER   (every row against another built checkout)
import { cpus } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { commandsRun } from '../scripts/commands-run.mjs';
import { read, root } from '../scripts/run.mjs';
import { startServer } from './server.mjs';
import { CONTESTANTS, markdownTable, median, OURS, rounded, TABLES, withSpread } from './table.mjs';
import { valueOf } from './values.mjs';
import { workloads } from './workloads.mjs';

/** @typedef {import('./table.mjs').WorkloadName} WorkloadName */

const PATIENCE_MS = 180_000;
const { values: flags } = parseArgs({
  options: {
    runs: { type: 'string', default: '5' },
    only: { type: 'string', default: '' },
    against: { type: 'string', default: 'baseline,upstash,https,no-guard' },
    build: { type: 'string' },
    node: { type: 'string', default: process.execPath },
  },
});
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
  const { bytes, keys: makeKeys, preloaded, prepare, check, weather } = workloads[name];
  const keys = makeKeys();
  const value = JSON.stringify(valueOf(bytes));
  await server.reset(weather, seed);
  const loaded = preloaded?.() ?? [];
  while (loaded.length > 0) {
    await server.redis.runExactly(['MSET', ...loaded.splice(-1000).flatMap((key) => [key, value])]);
  }
  await prepare?.(server.redis, value);

  const command = [flags.node, join(root, 'bench/trial.mjs'), name, contestant];
  const figures = await server.runClient(command, PATIENCE_MS);
  if (!figures) throw new Error(`${contestant} did not finish ${name}`);
  const billedCommands = await commandsRun(server.redis);
  await check?.(server.redis);
  if (keys.length > 0) {
    const stored = /** @type {unknown[]} */ (await server.redis.runExactly(['MGET', ...keys]));
    const storedPercent =
      (100 * stored.filter((each) => String(each) === value).length) / keys.length;
    if (storedPercent < (figures.finishedPercent ?? 100)) {
      throw new Error(`${contestant} stored only ${storedPercent}% of the keys of ${name}`);
    }
  }
  const { requests, bytes: requestBytes } = server.traffic;
  return { ...figures, requests, billedCommands, sentKb: requestBytes / 1000 };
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
      runs.push(await trial(name, entrant, run));
    }
  }
  return results;
}

/** @param {import('./table.mjs').Table} table */
async function measureTable({ title, rivals: allRivals, rows: allRows }) {
  /** @type {import('./table.mjs').Contestant[]} */
  const rivals = flags.build
    ? ['other-build']
    : allRivals.filter((rival) => flags.against.split(',').includes(rival));
  const rows = allRows.filter(([, workload]) => new RegExp(flags.only).test(workload));
  /** @type {Map<WorkloadName, Awaited<ReturnType<typeof contest>>>} */
  const results = new Map();
  for (const [, workload, , floor] of rows) {
    if (!results.has(workload)) results.set(workload, await contest(workload, [OURS, ...rivals]));
    if (floor && !results.has(floor)) results.set(floor, await contest(floor, ['none']));
  }
  const hasFloors = rows.some(([, , , floor]) => floor);
  const lines = rows.map(([work, workload, figure, floor]) => {
    const samplesOf = (/** @type {string} */ entrant, name = workload) =>
      results
        .get(name)
        ?.get(entrant)
        ?.map((figures) => figures[figure]) ?? [];
    const isCost = figure !== 'finishedPercent';
    const ratio = median(samplesOf(rivals[0])) / median(samplesOf(OURS));
    return [
      work,
      ...[OURS, ...rivals].map((entrant) => withSpread(samplesOf(entrant), isCost ? undefined : 2)),
      ...(rivals.length > 0 ? [isCost ? `${rounded(ratio, ratio < 3 ? 2 : undefined)}×` : ''] : []),
      ...(hasFloors ? [floor ? rounded(median(samplesOf('none', floor))) : ''] : []),
    ];
  });
  const heads = ['Work', CONTESTANTS[OURS], ...rivals.map((rival) => CONTESTANTS[rival])];
  heads.push(...(rivals.length > 0 ? ['Ratio'] : []), ...(hasFloors ? ['Floor'] : []));
  if (lines.length > 0) console.log(`\n## ${title}\n\n${markdownTable(heads, lines)}`);
}

const server = await startServer({ OTHER_BUILD: String(pathToFileURL(flags.build ?? '.')) });
console.log(`\nNode ${nodeVersion}, ${cpus().length} × ${cpus()[0].model}, ${flags.runs} runs`);
for (const table of TABLES) await measureTable(table);
await server.stop();
