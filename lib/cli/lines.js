'use strict';
// Splits bytes into lines. `readline` would also split at U+2028, and garble invalid UTF-8.

const { isUtf8 } = require('node:buffer');

const LONGEST_LINE_MIB = 256;

/** @param {Buffer[]} pieces */
function decode(pieces) {
  const bytes = pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
  if (!isUtf8(bytes)) throw new Error('it is not UTF-8');
  return bytes.toString().trim();
}

/**
 * Each line, without the white space or the byte-order mark around it.
 * @param {AsyncIterable<Buffer>} chunks
 */
async function* linesOf(chunks) {
  /** @type {Buffer[]} */
  let pieces = [];
  let length = 0;
  for await (const chunk of chunks) {
    let start = 0;
    for (let end; (end = chunk.indexOf(0x0a, start)) >= 0; start = end + 1) {
      yield decode([...pieces, chunk.subarray(start, end)]);
      [pieces, length] = [[], 0];
    }
    pieces.push(chunk.subarray(start));
    length += chunk.length - start;
    if (length > LONGEST_LINE_MIB * 2 ** 20) throw new Error(`it is over ${LONGEST_LINE_MIB} MiB`);
  }
  yield decode(pieces);
}

module.exports = { LONGEST_LINE_MIB, linesOf };
