'use strict';
// `seed-redis-native dump`

const { createClient } = require('../client.js');
const { textOf } = require('./dump-file.js');
const { save } = require('./files.js');
const { KEY_HELP, KEY_OPTIONS, choicesOf, settingsOf } = require('./options.js');
const { counted, printSummary, withProgress } = require('./messages.js');

/** @param {import('./options.js').Flags} flags @param {string} file */
async function dump(flags, file) {
  const client = createClient(settingsOf(flags));
  const rows = client.dump(/** @type {import('../../index.js').ScanFilter} */ (choicesOf(flags)));
  let keys = 0;
  await withProgress((show) =>
    save(
      file,
      textOf(rows, (count) => show((keys = count))),
    ),
  );
  printSummary(`Dumped ${counted(keys, 'key')}.`, client.stats());
  return 0;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'dump [OPTIONS] FILE',
  summary: 'Save keys of every type and size, with their expiries',
  help: `Saves the database's keys as JSON lines, for restore. A FILE of - is standard output, and one
that ends in .gz is compressed. A dump that fails leaves an existing FILE as it was.

${KEY_HELP}`,
  options: KEY_OPTIONS,
  operands: 1,
  run: dump,
};
