'use strict';
// `seed-redis-native dump`

const { statSync } = require('node:fs');
const { addon } = require('../core/addon.js');
const { runSync } = require('../core/call.js');
const { openClient } = require('../core/client.js');
const iterators = require('../core/iterators.js');
const { rowsOf, textOf } = require('./dump-file.js');
const { load, save } = require('./files.js');
const { counted, printSummary, withProgress } = require('./messages.js');
const { KEY_HELP, KEY_OPTIONS, choicesOf, settingsOf } = require('./options.js');

/** The number of keys in the dump that is about to be replaced, if `file` is one. @param {string} file */
async function keysIn(file) {
  let keys = 0;
  try {
    if (file === '-' || !statSync(file).isFile()) return undefined;
    for await (const row of rowsOf(load(file), file)) keys += Number(row.last !== false);
    return keys;
  } catch {
    return undefined;
  }
}

/** @param {import('./options.js').Flags & { 'allow-empty'?: boolean }} flags @param {string} file */
async function dump(flags, file) {
  const [client, oldKeys] = [openClient(settingsOf(flags)), await keysIn(file)];
  let [keys, leftOut] = [0, 0];
  const rows = iterators.dump(client, choicesOf(flags), undefined, (count) => (leftOut = count));

  // After a flush, an empty dump must not replace the last good one.
  const onEmpty = () => {
    if (flags['allow-empty']) return;
    throw new Error(
      'no key was found, so nothing was saved. To save an empty dump, use --allow-empty',
    );
  };
  await withProgress((show) =>
    save(
      file,
      textOf(rows, (count) => show((keys = count)), onEmpty),
    ),
  );
  const summary = [
    `Dumped ${counted(keys, 'key')}`,
    oldKeys === undefined ? '.' : `, where the old file had ${oldKeys.toLocaleString('en')}.`,
    leftOut > 0 ? ` Locks and records left out: ${leftOut.toLocaleString('en')}.` : '',
  ];
  printSummary(summary.join(''), runSync(addon.stats, [], client));
  return 0;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'dump [OPTIONS] FILE',
  summary: 'Save keys of every type and size, with their expiries',
  help: `Saves the database's keys as JSON lines, for restore. A FILE of - is standard output, and one
that ends in .gz is compressed. A dump that fails, or finds no key, leaves an existing FILE as it was.

${KEY_HELP}
  --allow-empty    Save the dump even if it has no key.`,
  options: { ...KEY_OPTIONS, 'allow-empty': { type: 'boolean' } },
  operands: 1,
  run: dump,
};
