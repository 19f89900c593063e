'use strict';
// `seed-redis-native dump`

const { createWriteStream, realpathSync, rmSync, statSync } = require('node:fs');
const { open, rename, writeFile } = require('node:fs/promises');
const { constants } = require('node:os');
const { pipeline } = require('node:stream/promises');
const { createClient } = require('../client.js');
const { textOf } = require('./dump-file.js');
const { counted, printSummary, withProgress } = require('./status.js');

const ONLY_THE_OWNER = 0o600;

/** The file is replaced only once all of `text` is on the disk. @param {string} file @param {AsyncIterable<string>} text */
async function save(file, text) {
  if (file === '-') return pipeline(text, process.stdout);
  const old = statSync(file, { throwIfNoEntry: false });
  if (old && !old.isFile()) return pipeline(text, createWriteStream(file));

  const target = old ? realpathSync(file) : file;
  const partial = `${target}.${process.pid}.partial`;
  process.once('exit', () => rmSync(partial, { force: true }));
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM'])) {
    process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }
  const handle = await open(partial, 'w', old?.mode ?? ONLY_THE_OWNER);
  try {
    await writeFile(handle, text);
    await handle.sync();
  } finally {
    await handle.close();
  }
  await rename(partial, target);
}

/** @param {{ match?: string }} filter @param {string} file */
async function dump(filter, file) {
  const client = createClient(undefined);
  let keys = 0;
  await withProgress((show) =>
    save(
      file,
      textOf(client.dump(filter), (count) => show((keys = count))),
    ),
  );
  printSummary(`Dumped ${counted(keys, 'key')}.`, client.stats());
  return true;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'dump [--match GLOB] FILE',
  summary: 'Save keys of every type, with their expiries',
  help: `Saves the database's keys as JSON lines, for restore. A FILE of - is standard output.
A dump that fails leaves an existing FILE as it was.

  --match GLOB  Only these keys, such as 'user:*'`,
  options: { match: { type: 'string' } },
  operands: 1,
  run: dump,
};
