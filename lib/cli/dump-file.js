'use strict';
// The format of a dump file, which docs/cli.md describes.

const { addon } = require('../addon.js');
const { runSync } = require('../call.js');
const { linesOf } = require('./lines.js');

/** @typedef {import('../../index.js').Row} Row */

const HEAD = { format: 'seed-redis-native-dump', version: 1 };
const CHUNK_LENGTH = 2 ** 16;

/** @param {AsyncIterable<Row>} rows @param {(count: number) => void} onCount */
async function* textOf(rows, onCount) {
  let [text, count] = [`${JSON.stringify(HEAD)}\n`, 0];
  for await (const row of rows) {
    text += `${JSON.stringify(row)}\n`;
    onCount((count += 1));
    if (text.length >= CHUNK_LENGTH) {
      yield text;
      text = '';
    }
  }
  yield `${text}${JSON.stringify({ count })}\n`;
}

/** @param {any} head */
function checkHead(head) {
  if (head?.format !== HEAD.format) throw new Error(`a dump starts with ${JSON.stringify(HEAD)}`);
  if (head.version !== HEAD.version) {
    throw new Error(
      `this release reads version ${HEAD.version}, not ${JSON.stringify(head.version)}`,
    );
  }
}

/** The parser's own message would quote the data. @param {string} line */
function parse(line) {
  try {
    return JSON.parse(line);
  } catch {
    throw new Error('it is not JSON, or was cut short');
  }
}

/**
 * Throws at a bad line, and at the end of a file that is not whole.
 * @param {AsyncIterable<Buffer>} bytes
 * @param {string} name for messages
 * @returns {AsyncGenerator<Row>}
 */
async function* rowsOf(bytes, name) {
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
          runSync(addon.checkRow, [value]);
          count += 1;
          yield value;
        } else if (value.count === count) {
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
