'use strict';
// The format of a dump file, which docs/cli.md describes.

const { LONGEST_LINE_MIB, linesOf } = require('./lines.js');

/** @typedef {import('../../index.js').Row} Row */

const HEAD = { format: 'seed-redis-native-dump', version: 2 };
const VERSIONS_READ = [1, 2];
const CHUNK_LENGTH = 2 ** 16;

/**
 * Escapes everything but ASCII, so that a console's code page cannot corrupt the file.
 * @param {Row} row
 */
function lineOf(row) {
  const escape = (/** @type {string} */ unit) =>
    `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const line = JSON.stringify(row).replace(/[\x7f-\uffff]/g, escape);
  if (line.length <= LONGEST_LINE_MIB * 2 ** 20) return line;
  throw new Error(
    `a member of the key ${row.key} is too large for a line. To leave it out, use --exclude`,
  );
}

/**
 * @param {AsyncIterable<Row>} rows
 * @param {(keys: number) => void} onCount
 * @param {() => void} onEmpty is called before any text is given, and may throw
 */
async function* textOf(rows, onCount, onEmpty) {
  let [text, count, keys] = [`${JSON.stringify(HEAD)}\n`, 0, 0];
  for await (const row of rows) {
    text += `${lineOf(row)}\n`;
    count += 1;
    if (row.last !== false) onCount((keys += 1));
    if (text.length >= CHUNK_LENGTH) {
      yield text;
      text = '';
    }
  }
  if (count === 0) onEmpty();
  yield `${text}${JSON.stringify({ count })}\n`;
}

/** @param {any} head */
function checkHead(head) {
  if (head?.format !== HEAD.format) throw new Error(`a dump starts with ${JSON.stringify(HEAD)}`);
  if (!VERSIONS_READ.includes(head.version)) {
    throw new Error(
      `this release reads versions ${VERSIONS_READ.join(' and ')}, not ${JSON.stringify(head.version)}`,
    );
  }
}

/**
 * Replaces the error of `JSON.parse`, whose message would quote the user's data.
 * @param {string} line
 */
function parse(line) {
  try {
    return JSON.parse(line);
  } catch {
    throw new Error('it is not JSON, or was cut short');
  }
}

/**
 * Throws at a bad line, and at the end of a truncated file.
 * @param {AsyncIterable<Buffer>} bytes
 * @param {string} name for messages
 * @param {{ add(row: unknown): void, close(): void }} [audit] which throws for a bad row
 * @returns {AsyncGenerator<Row>}
 */
async function* rowsOf(bytes, name, audit) {
  /** @type {'head' | 'rows' | 'nothing'} */
  let expected = 'head';
  let [number, count] = [1, 0];
  try {
    for await (const line of linesOf(bytes)) {
      if (line !== '') {
        if (expected === 'nothing') throw new Error('it follows the count, which ends a dump');
        const value = parse(line);
        if (expected === 'head') {
          checkHead(value);
          expected = 'rows';
        } else if (value?.count === undefined || value.key !== undefined) {
          audit?.add(value);
          count += 1;
          yield value;
        } else if (value.count === count) {
          audit?.close();
          expected = 'nothing';
        } else {
          throw new Error(`it counts ${JSON.stringify(value.count)} rows, but there are ${count}`);
        }
      }
      number += 1;
    }
  } catch (/** @type {any} */ error) {
    throw error.syscall ? error : new Error(`${name}, line ${number}: ${error.message}`);
  }
  if (expected === 'head') throw new Error(`${name} is empty`);
  if (expected === 'rows') throw new Error(`${name} was cut short: it does not end with its count`);
}

module.exports = { rowsOf, textOf };
