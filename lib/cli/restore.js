'use strict';
// `seed-redis-native restore`

const { createReadStream, statSync } = require('node:fs');
const { createClient } = require('../client.js');
const { rowsOf } = require('./dump-file.js');
const { counted, printSummary, withProgress } = require('./status.js');

/** @param {unknown} _options @param {string} file */
async function restore(_options, file) {
  const client = createClient(undefined);
  let rowCount = 0;
  async function* rows() {
    rowCount = 0;
    const isPiped = file === '-';
    for await (const row of rowsOf(
      isPiped ? process.stdin : createReadStream(file),
      isPiped ? 'standard input' : file,
    )) {
      rowCount += 1;
      yield row;
    }
  }
  // What can be read twice is checked whole before anything is written.
  if (file !== '-' && statSync(file).isFile()) for await (const _ of rows());

  try {
    const keys = await withProgress((show) =>
      client.restore(rows(), { onProgress: ({ done }) => show(done) }),
    );
    const skipped =
      keys < rowCount
        ? `, and skipped ${(rowCount - keys).toLocaleString('en')} that had expired`
        : '';
    printSummary(`Restored ${counted(keys, 'key')}${skipped}.`, client.stats());
    return true;
  } catch (/** @type {any} */ error) {
    if (error.mayHaveRun)
      printSummary(`Stopped after ${counted(error.writtenCount, 'key')}.`, client.stats());
    // Its writer may never end, and would keep this process waiting.
    if (file === '-') process.stdin.destroy();
    throw error;
  }
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'restore FILE',
  summary: 'Store the keys of a dump',
  help: `Stores the keys that dump saved. It replaces a key that exists, and skips one that has expired.
A FILE is checked whole before anything is written. A FILE of - is standard input, which is
written as it comes.`,
  options: {},
  operands: 1,
  run: restore,
};
