'use strict';
// `seed-redis-native restore`

const { addon } = require('../core/addon.js');
const { runSync } = require('../core/call.js');
const { createClient, openClient } = require('../core/client.js');
const { Audit } = require('./audit.js');
const { rowsOf } = require('./dump-file.js');
const { canBeReadTwice, load, nameOf } = require('./files.js');
const { KEY_HELP, KEY_OPTIONS, choicesOf, settingsOf } = require('./options.js');
const { counted, printSummary, withProgress } = require('./messages.js');

/** @param {number} stored @param {{ keys: number, expired: number }} counts @param {boolean} [keepsExisting] */
function summaryOf(stored, counts, keepsExisting) {
  const expired = keepsExisting ? counts.expired : counts.keys - stored;
  const [existing, skipped] = [counts.keys - stored - expired, expired].map(
    (count) => count > 0 && count.toLocaleString('en'),
  );
  return [
    `Restored ${counted(stored, 'key')}`,
    existing && `, left ${existing} that existed`,
    skipped && `, and skipped ${skipped} that had expired. To restore those too, use --no-expiry`,
    '.',
  ]
    .filter(Boolean)
    .join('');
}

/** @param {import('./options.js').Flags} flags @param {string} file */
async function rehearse(flags, file) {
  const [client, audit] = [
    openClient(settingsOf(flags)),
    new Audit(choicesOf(flags), { compares: true }),
  ];
  let existing = 0;
  for await (const _ of rowsOf(load(file), nameOf(file), audit)) {
    if (audit.isFull) existing += await audit.countExisting(client);
  }
  existing += await audit.countExisting(client);
  audit.requireMatch(nameOf(file));
  const { keys, expired } = audit.counts;
  const [replaced, skipped] = flags['keep-existing'] ? [0, existing] : [existing, 0];
  const [replace, skip, past] = [replaced, skipped, expired].map((it) => it.toLocaleString('en'));
  printSummary(
    `Would create ${counted(keys - expired - existing, 'key')}, replace ${replace} and skip ${skip}. Expired: ${past}. Nothing was written.`,
    runSync(addon.stats, [], client),
  );
  return 0;
}

/** @param {import('./options.js').Flags} flags @param {string} file */
async function restore(flags, file) {
  const [client, choices] = [createClient(settingsOf(flags)), choicesOf(flags)];
  const audit = new Audit(choices, { compares: false });
  const isCheckedFirst = canBeReadTwice(file);
  if (isCheckedFirst) for await (const _ of rowsOf(load(file), nameOf(file), audit));

  const rows = rowsOf(load(file), nameOf(file), isCheckedFirst ? undefined : audit);
  try {
    const stored = await withProgress((show) =>
      client.restore(rows, { ...choices, onProgress: ({ done }) => show(done) }),
    );
    audit.requireMatch(nameOf(file));
    printSummary(summaryOf(stored, audit.counts, choices.keepExisting), client.stats());
    return 0;
  } catch (/** @type {any} */ error) {
    if (error.mayHaveRun)
      printSummary(`Stopped after ${counted(error.writtenCount, 'key')}.`, client.stats());
    throw error;
  } finally {
    // The writer of standard input may never close it, which would keep this process alive.
    if (file === '-') process.stdin.destroy();
  }
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'restore [OPTIONS] FILE',
  summary: 'Store the keys of a dump',
  help: `Stores the keys that dump saved. It replaces a key that exists, and skips one that has expired.
A FILE is checked whole before anything is written. A FILE of - is standard input, which is
written as it comes.

${KEY_HELP}
  --dry-run        Write nothing, and say how many keys would be created, replaced and skipped.
  --keep-existing  Leave a key that exists alone.
  --no-expiry      Store every key and hash field with no expiry, also those that have expired.`,
  options: {
    ...KEY_OPTIONS,
    'keep-existing': { type: 'boolean' },
    'no-expiry': { type: 'boolean' },
    'dry-run': { type: 'boolean' },
  },
  operands: 1,
  run: (flags, file) => (flags['dry-run'] ? rehearse : restore)(flags, file),
};
