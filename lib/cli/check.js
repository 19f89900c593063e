'use strict';
// `seed-redis-native check` prints the report that src/check/ makes.

const { addon } = require('../core/addon.js');
const { run, runSync } = require('../core/call.js');

/** @typedef {{ name: string, status: string, detail: string }} Row */

/** @param {{ json?: boolean }} options */
async function check({ json }) {
  runSync(addon.configure, [{ logger: false }]);
  /** @type {{ ok: boolean, url?: string, rows: Row[], defaults: Row[], billedCommands: number }} */
  const report = await run(addon.checkDatabase, []);
  const width = Math.max(...[...report.rows, ...report.defaults].map(({ name }) => name.length));
  const line = (/** @type {Row} */ { name, status, detail }) =>
    `${name.padEnd(width)}  ${status.padEnd(11)}  ${detail}`.trimEnd();
  const cost = `It cost about ${report.billedCommands} billed commands. Its keys expire by themselves.`;
  const defaults =
    report.defaults.length > 0 ? ['With no option set:', ...report.defaults.map(line)] : [];
  const sections = [report.url, report.rows.map(line).join('\n'), defaults.join('\n'), cost];
  const table = sections.filter(Boolean).join('\n\n');
  console.log(json ? JSON.stringify(report) : table);
  return report.ok ? 0 : 1;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'check [--json]',
  summary: 'Try what the database offers, and which defaults hold there',
  help: `Tries the database, and says of each feature whether it works, is not offered, or is broken.
It is safe on a production database: it touches only keys of its own, which expire, and costs at
most 200 billed commands. It exits with 1 if a feature is broken or the database cannot be reached.

  --json           Print the report as JSON.`,
  options: { json: { type: 'boolean' } },
  operands: 0,
  run: check,
};
