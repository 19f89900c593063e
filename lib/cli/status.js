'use strict';
// `seed-redis-native status` prints what src/helpers/jobs/ finds.

const { createClient } = require('../core/client.js');
const { counted, printable } = require('./messages.js');
const { KEY_OPTIONS, choicesOf, numberIn, settingsOf } = require('./options.js');

/** @typedef {import('../../index.js').JobStatus} JobStatus */

const HEADS = ['JOB', 'STATE', 'LAST SUCCESS', 'DURATION', 'HOST', 'DETAIL'];
const LONGEST_HOLDER = 100;
/** @type {[name: string, ms: number][]} */
const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];

/** @param {number} ms */
function span(ms) {
  const [name, size] = UNITS.find(([, unit]) => ms >= 2 * unit) ?? ['ms', 1];
  return `${Math.max(0, Math.round(ms / size))} ${name}`;
}

const ago = (/** @type {number} */ time) => `${span(Date.now() - time)} ago`;

/** @param {JobStatus} job */
function detailOf({ failure, exitCode, holder, fetchedAt, recordCount, problems }) {
  const failures = { exit: `exit status ${exitCode}`, timeout: 'timed out', killed: 'killed' };
  return [
    failure && failures[failure],
    holder !== null && `locked by ${holder.slice(0, LONGEST_HOLDER)}`,
    recordCount !== null && counted(recordCount, 'record'),
    fetchedAt !== null && `fetched ${ago(fetchedAt)}`,
    ...problems,
  ]
    .filter(Boolean)
    .join(', ');
}

/** @param {JobStatus[]} jobs */
function tableOf(jobs) {
  const cellsOf = (/** @type {JobStatus} */ job) => [
    job.name,
    job.state,
    job.lastSuccessAt === null ? '-' : ago(job.lastSuccessAt),
    job.durationMs === null ? '-' : span(job.durationMs),
    job.host ?? '-',
    detailOf(job),
  ];
  const rows = [HEADS, ...jobs.map((job) => cellsOf(job).map(printable))];
  const widths = HEADS.map((_, at) =>
    rows.reduce((most, row) => Math.max(most, row[at].length), 0),
  );
  const lineOf = (/** @type {string[]} */ row) =>
    row.map((cell, at) => cell.padEnd(widths[at])).join('  ');
  return rows.map((row) => lineOf(row).trimEnd()).join('\n');
}

/** @param {import('./options.js').Flags & { json?: boolean }} flags */
async function status(flags) {
  const seconds = numberIn(flags, 'max-age', 'a number of seconds above 0', (age) => age > 0);
  const options = { ...choicesOf(flags), maxAgeMs: seconds && Math.ceil(1000 * seconds) };
  const jobs = await createClient(settingsOf(flags)).status(options);
  const ok = !jobs.some(({ state }) => state === 'failed' || state === 'stale');
  if (flags.json) console.log(printable(JSON.stringify({ ok, jobs })));
  else console.log(jobs.length > 0 ? tableOf(jobs) : 'No jobs were found.');
  return ok ? 0 : 1;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'status [OPTIONS]',
  summary: 'Show whether each job is ok, running, failed or stale',
  help: `Prints a line for each job: the runs of run, the locks that are held, and the seed-meta: keys of
seeders. It only reads. It exits with 1 if any job is failed or stale.

  --max-age SECONDS
                   A job is stale if its last success, or its data, is older than this.
  --match GLOB     Only the jobs whose names match. It may be repeated.
  --exclude GLOB   Leave out the jobs whose names match. It may be repeated.
  --prefix PREFIX  The prefix of the jobs' keys.
  --json           Print the report as JSON.`,
  options: { ...KEY_OPTIONS, 'max-age': { type: 'string' }, json: { type: 'boolean' } },
  operands: 0,
  run: status,
};
