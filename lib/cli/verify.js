'use strict';
// `seed-redis-native verify`

const { addon } = require('../core/addon.js');
const { runSync } = require('../core/call.js');
const { openClient } = require('../core/client.js');
const { Audit } = require('./audit.js');
const { rowsOf } = require('./dump-file.js');
const { load, nameOf } = require('./files.js');
const { KEY_HELP, KEY_OPTIONS, choicesOf, settingsOf } = require('./options.js');
const { counted, printSummary, printable, withProgress } = require('./messages.js');

/** @param {import('./options.js').Flags} flags @param {string} file */
async function verify(flags, file) {
  const [client, audit] = [
    openClient(settingsOf(flags)),
    new Audit(choicesOf(flags), { compares: true }),
  ];
  let [keysRead, wrong] = [0, 0];
  async function compare() {
    for (const { key, problem } of await audit.compare(client)) {
      console.log(`${printable(JSON.stringify(key))} ${problem}`);
      wrong += 1;
    }
  }
  await withProgress(async (show) => {
    for await (const row of rowsOf(load(file), nameOf(file), audit)) {
      if (row.last !== false) show((keysRead += 1));
      if (audit.isFull) await compare();
    }
    await compare();
  });
  audit.requireMatch(nameOf(file));
  const { keys, expired } = audit.counts;
  const skipped =
    expired > 0 ? `, and skipped ${expired.toLocaleString('en')} that had expired` : '';
  const verdict =
    wrong > 0 ? `Missing or different: ${wrong.toLocaleString('en')}.` : 'None differs.';
  printSummary(
    `Compared ${counted(keys - expired, 'key')}${skipped}. ${verdict}`,
    runSync(addon.stats, [], client),
  );
  return wrong === 0 ? 0 : 1;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'verify [OPTIONS] FILE',
  summary: 'Compare the database with a dump',
  help: `Compares each key of a dump with the database, by contents and expiry. It prints the keys that
differ or are missing, and exits with 1 if there are any. Keys that are not in FILE do not count.

${KEY_HELP}
  --no-expiry      Expect no expiries, as after restore --no-expiry.`,
  options: { ...KEY_OPTIONS, 'no-expiry': { type: 'boolean' } },
  operands: 1,
  run: verify,
};
