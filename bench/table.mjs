// The rows of the benchmark's report, and how figures are written.

/** @typedef {keyof typeof import('./workloads.mjs').workloads} WorkloadName */

export const CONTESTANTS = {
  'seed-redis-native': 'seed-redis-native',
  baseline: '`fetch` baseline',
  upstash: '`@upstash/redis`',
  https: '`node:https`',
};

/** @type {{ title: string, workload: WorkloadName, figure: string, floor?: WorkloadName }[]} */
export const ROWS = [
  { title: 'Load and first write, ms', workload: 'firstWrite', figure: 'ms' },
  {
    title: 'Load and 1,000 writes of 1 KB in series, CPU ms',
    workload: 'inSeries',
    figure: 'cpuMs',
  },
  { title: 'The same, peak MB', workload: 'inSeries', figure: 'peakMb', floor: 'idle' },
  { title: 'Those writes alone, CPU ms', workload: 'inSeriesWarm', figure: 'cpuMs' },
  { title: 'The same, 64 at a time, CPU ms', workload: 'atOnce', figure: 'cpuMs' },
  { title: 'The same, 64 at a time, ms', workload: 'atOnce', figure: 'ms' },
  { title: 'A 3 MB write, CPU ms', workload: 'largeWrite', figure: 'cpuMs', floor: 'stringify' },
  { title: 'Its longest event-loop stall, ms', workload: 'largeWrite', figure: 'stallMs' },
  { title: 'A 3 MB read, CPU ms', workload: 'largeRead', figure: 'cpuMs', floor: 'parse' },
  { title: 'Its longest event-loop stall, ms', workload: 'largeRead', figure: 'stallMs' },
  { title: '256 keys at a 20 ms round trip, ms', workload: 'batch', figure: 'ms' },
  { title: 'A stalled first request, ms', workload: 'stalled', figure: 'ms' },
  { title: 'A whole run at a 20 ms round trip, ms', workload: 'wholeRun', figure: 'ms' },
  { title: 'The same, its extra keys as a batch, ms', workload: 'wholeRunBatched', figure: 'ms' },
  {
    title: 'Runs that finish when 5% of requests fail, %',
    workload: 'flaky',
    figure: 'finishedPercent',
  },
  {
    title: 'The same, with `retries: 0`, %',
    workload: 'flakyWithoutRetries',
    figure: 'finishedPercent',
  },
];

/** @param {number[]} samples */
export function median(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** @param {number} figure */
export const rounded = (figure) =>
  figure.toLocaleString('en', { maximumFractionDigits: figure < 100 ? 1 : 0 });

/** @param {number[]} samples */
export const withSpread = (samples) =>
  `${rounded(median(samples))} (${rounded(Math.min(...samples))}–${rounded(Math.max(...samples))})`;

/** @param {string[]} heads @param {string[][]} rows */
export const markdownTable = (heads, rows) =>
  [heads, heads.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
