'use strict';
// Writes and reads the bytes of a dump file. The file name `-` means a standard stream.

const {
  createReadStream,
  createWriteStream,
  fstatSync,
  realpathSync,
  rmSync,
  statSync,
} = require('node:fs');
const { open, rename, writeFile } = require('node:fs/promises');
const { constants } = require('node:os');
const { Readable, pipeline: connect } = require('node:stream');
const { pipeline } = require('node:stream/promises');
const { createGunzip, createGzip } = require('node:zlib');

const ONLY_THE_OWNER = 0o600;
const STANDARD_OUTPUT = 1;
const FIRST_BYTE_OF_GZIP = 0x1f;

/**
 * An error of either stream reaches whoever reads the result.
 * @param {AsyncIterable<string | Buffer>} source
 * @param {import('node:stream').Transform} transform
 */
const through = (source, transform) =>
  connect(Readable.from(source, { objectMode: false }), transform, () => {});

/**
 * Bypasses `process.stdout` for a file, because `process.stdout` ignores a short write, such as on
 * a full disk.
 */
const standardOutput = () =>
  fstatSync(STANDARD_OUTPUT).isFile()
    ? createWriteStream('', { fd: STANDARD_OUTPUT, autoClose: false })
    : process.stdout;

/**
 * The file is replaced only once all of `text` is on the disk.
 * @param {string} file
 * @param {AsyncIterable<string>} text
 */
async function save(file, text) {
  if (file === '-') return pipeline(text, standardOutput());
  const content = () => (/\.gz$/i.test(file) ? through(text, createGzip()) : text);
  const old = statSync(file, { throwIfNoEntry: false });
  if (old && !old.isFile()) return pipeline(content(), createWriteStream(file));

  const target = old ? realpathSync(file) : file;
  const partial = `${target}.${process.pid}.partial`;
  process.once('exit', () => rmSync(partial, { force: true }));
  for (const signal of /** @type {const} */ (['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'])) {
    process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }
  const handle = await open(partial, 'w', old?.mode ?? ONLY_THE_OWNER);
  try {
    await writeFile(handle, content());
    await handle.sync();
  } finally {
    await handle.close();
  }
  await rename(partial, target);
}

/**
 * Detects gzip by the first byte, because a version 1 dump is plain text even if named `.gz`.
 * @param {string} file
 * @returns {AsyncGenerator<Buffer>}
 */
async function* load(file) {
  const chunks = (file === '-' ? process.stdin : createReadStream(file))[Symbol.asyncIterator]();
  const { value: first = Buffer.of() } = await chunks.next();
  async function* all() {
    yield first;
    yield* chunks;
  }
  yield* first[0] === FIRST_BYTE_OF_GZIP ? through(all(), createGunzip()) : all();
}

/** The file's name in messages. @param {string} file */
const nameOf = (file) => (file === '-' ? 'standard input' : file);

/** @param {string} file */
const canBeReadTwice = (file) => file !== '-' && statSync(file).isFile();

module.exports = { canBeReadTwice, load, nameOf, save };
