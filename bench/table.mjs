// The rows of the benchmark's report, and how figures are written.

/** @typedef {keyof typeof import('./workloads.mjs').workloads} WorkloadName */

export const OURS = 'seed-redis-native';
export const CONTESTANTS = {
  [OURS]: 'This package',
  'no-guard': '`exactlyOnce: false`',
  baseline: '`fetch` baseline',
  upstash: '`@upstash/redis`',
  https: '`node:https`',
  'other-build': 'The other build',
};

/**
 * @typedef {keyof typeof CONTESTANTS} Contestant
 * @typedef {[title: string, workload: WorkloadName, figure: string, floor?: WorkloadName]} Row
 * @typedef {{ title: string, rivals: Contestant[], rows: Row[] }} Table the ratio is to the first rival
 */

/** @type {Table[]} */
export const TABLES = [
  {
    title: 'Whole runs',
    rivals: ['baseline'],
    rows: [
      ['A typical run, billed commands', 'typicalRun', 'billedCommands'],
      ['The same with a 1 MB value, KB sent', 'typicalLargeRun', 'sentKb'],
      ['A typical run with hedging, billed commands', 'typicalHedgedRun', 'billedCommands'],
      ['Three requests stall, ms', 'stallingRun', 'ms'],
      ['One atomic batch under a lock, ms', 'nativeRun', 'ms'],
      ['The same, requests', 'nativeRun', 'requests'],
      ['One stalled write with `hedgeAfterMs: 500`, ms', 'stalled', 'ms'],
    ],
  },
  {
    title: 'Bulk work',
    rivals: ['upstash'],
    rows: [
      ['10,048 writes, 64 at a time, joined, ms', 'joined', 'ms'],
      ['The same, CPU ms', 'joined', 'cpuMs'],
      ['20,000 keys by `writeExtraKeys`, ms', 'manyKeys', 'ms'],
      ['The same, CPU ms', 'manyKeys', 'cpuMs'],
      ['100,000 keys with a TTL, written and read, ms', 'writeThenRead', 'ms', 'jsonOfMany'],
      ['The same, CPU ms', 'writeThenRead', 'cpuMs', 'jsonOfMany'],
      [
        '100,000 keys with no TTL, written and read, ms',
        'writeThenReadForGood',
        'ms',
        'jsonOfMany',
      ],
      ['The same, CPU ms', 'writeThenReadForGood', 'cpuMs', 'jsonOfMany'],
      ['A copy of 100,000 text keys at a 20 ms round trip, ms', 'copy', 'ms'],
      ['The same of 100,000 small hashes, ms', 'copyHashes', 'ms'],
    ],
  },
  {
    title: 'A program under `register`',
    rivals: ['baseline'],
    rows: [
      ['1,000 writes and reads of 1 KB by `fetch`, CPU ms', 'smallByFetch', 'cpuMs'],
      ['The same, peak MB', 'smallByFetch', 'peakMb'],
      ['The same by `https.request`, CPU ms', 'smallByHttps', 'cpuMs'],
      ['The same, peak MB', 'smallByHttps', 'peakMb'],
      ['100 writes and reads of 500 KB by `fetch`, CPU ms', 'largeByFetch', 'cpuMs'],
      ['The same, peak MB', 'largeByFetch', 'peakMb'],
      ['The same by `https.request`, CPU ms', 'largeByHttps', 'cpuMs'],
      ['The same, peak MB', 'largeByHttps', 'peakMb'],
    ],
  },
  {
    title: 'This package alone',
    rivals: [],
    rows: [
      ['What `register` adds to the start of a process, ms', 'register', 'ms'],
      ['A typical run in which each of its five requests stalls, ms', 'stallsEverywhere', 'ms'],
      [
        'Runs of one atomic batch that finish when 5% of requests fail, %',
        'flakyNativeRuns',
        'finishedPercent',
      ],
      ['`setMany` of 1,000,000 entries, peak MB', 'setMillion', 'peakMb', 'idle'],
      ['`pipe` of 200,000 commands, peak MB', 'pipeFifth', 'peakMb', 'idle'],
      ['The same of 1,000,000', 'pipeMillion', 'peakMb', 'idle'],
      ['`dump` of 200,000 keys, peak MB', 'dumpFifth', 'peakMb', 'idle'],
      ['The same of 1,000,000', 'dumpMillion', 'peakMb', 'idle'],
      ['`restore` of 200,000 rows, peak MB', 'restoreFifth', 'peakMb', 'idle'],
      ['The same of 1,000,000', 'restoreMillion', 'peakMb', 'idle'],
      ['The command `dump` on one hash of 100 MB, peak MB', 'largeHash', 'dumpMb'],
      ['The same for `restore`', 'largeHash', 'restoreMb'],
      ['The same for `verify`', 'largeHash', 'verifyMb'],
      [
        '`getMany` of 1,000,000 values of 160 bytes, peak MB',
        'getMillion',
        'peakMb',
        'holdMillion',
      ],
    ],
  },
  {
    title: 'The cost of the guard',
    rivals: ['no-guard'],
    rows: [
      ['1,000 writes in series, CPU ms', 'inSeriesWarm', 'cpuMs'],
      ['100 writes in series at a 20 ms round trip, ms', 'distantWrites', 'ms'],
      ['A 3 MB write, ms', 'largeWrite', 'ms'],
      ['256 keys at a 20 ms round trip, ms', 'batch', 'ms'],
    ],
  },
  {
    title: 'Single calls, on the defaults',
    rivals: ['baseline', 'upstash', 'https'],
    rows: [
      ['Load and first write, ms', 'firstWrite', 'ms'],
      ['Load and 1,000 writes in series, CPU ms', 'inSeries', 'cpuMs'],
      ['The same, peak MB', 'inSeries', 'peakMb', 'idle'],
      ['Those writes alone, CPU ms', 'inSeriesWarm', 'cpuMs', 'bareSocket'],
      ['The same, 64 at a time and not joined, CPU ms', 'atOnce', 'cpuMs'],
      ['The same, 64 at a time and not joined, ms', 'atOnce', 'ms'],
      ['A 3 MB write, CPU ms', 'largeWrite', 'cpuMs', 'stringify'],
      ['Its longest event-loop stall, ms', 'largeWrite', 'stallMs'],
      ['A 3 MB read, CPU ms', 'largeRead', 'cpuMs', 'parse'],
      ['Its longest event-loop stall, ms', 'largeRead', 'stallMs'],
      ['256 keys at a 20 ms round trip, ms', 'batch', 'ms'],
      ['A whole run at a 20 ms round trip, ms', 'wholeRun', 'ms'],
      ['Runs of 30 writes that finish when 5% of requests fail, %', 'flaky', 'finishedPercent'],
    ],
  },
];

/** @param {number[]} samples */
export function median(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** @param {number} figure */
export const rounded = (figure, digits = figure < 100 ? 1 : 0) =>
  figure.toLocaleString('en', { maximumFractionDigits: digits });

/** @param {number[]} samples @param {number} [digits] */
export function withSpread(samples, digits) {
  const figures = [median(samples), Math.min(...samples), Math.max(...samples)];
  const [middle, lowest, highest] = figures.map((figure) => rounded(figure, digits));
  return lowest === highest ? middle : `${middle} (${lowest}–${highest})`;
}

/** @param {string[]} heads @param {string[][]} rows */
export const markdownTable = (heads, rows) =>
  [heads, heads.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
