'use strict';
// One connection to Redis, in its own protocol, RESP2.

/**
 * A string is a `Buffer` and an integer is its digits, so that a gateway loses nothing.
 * @typedef {Buffer | string | null | Error | Reply[]} Reply
 * @typedef {string | number | boolean | Buffer} Argument
 * @typedef {{ runExactly(argv: Argument[]): Promise<Reply> }} Redis commands run in the order of the calls
 */

/** Reads replies from chunks of any size. */
class ReplyReader {
  /** @type {Buffer} */
  #bytes = Buffer.of();
  #at = 0;
  /** @type {Buffer[]} */
  #chunks = [];
  /** The bytes that a string still lacks. Chunks are joined only once the string is complete. */
  #missing = 0;
  #reading;

  /** @param {(reply: Reply) => void} onReply */
  constructor(onReply) {
    this.#reading = this.#readAll(onReply);
  }

  /** @param {Buffer} chunk */
  add(chunk) {
    this.#chunks.push(chunk);
    this.#missing -= chunk.length;
    if (this.#missing > 0) return;
    this.#bytes = Buffer.concat([this.#bytes.subarray(this.#at), ...this.#chunks.splice(0)]);
    this.#at = 0;
    this.#reading.next();
  }

  /** @param {(reply: Reply) => void} onReply */
  *#readAll(onReply) {
    for (;;) onReply(yield* this.#read());
  }

  /** Pauses whenever it needs more bytes. @returns {Generator<void, Reply>} */
  *#read() {
    let end;
    while ((end = this.#bytes.indexOf(0x0a, this.#at)) < 0) yield;
    const [kind, line] = [
      String.fromCharCode(this.#bytes[this.#at]),
      this.#bytes.toString('utf8', this.#at + 1, end - 1),
    ];
    this.#at = end + 1;
    if (kind === '+') return Buffer.from(line);
    if (kind === '-') return new Error(line);
    if (kind === ':') return line;
    const length = Number(line);
    if (length < 0) return null;
    if (kind === '$') {
      while ((this.#missing = this.#at + length + 2 - this.#bytes.length) > 0) yield;
      this.#at += length + 2;
      return this.#bytes.subarray(this.#at - length - 2, this.#at - 2);
    }
    const items = [];
    while (items.length < length) items.push(yield* this.#read());
    return items;
  }
}

/** @param {import('node:net').Socket} socket @returns {Redis} */
function redisOn(socket) {
  /** @type {Map<number, (reply: Reply) => void>} */
  const waiting = new Map();
  let [sent, answered, text] = [0, 0, ''];
  const reader = new ReplyReader((reply) => {
    waiting.get(answered)?.(reply);
    waiting.delete(answered++);
  });
  const closed = () => new Error('ERR the connection to redis-server is closed');
  socket.on('data', (chunk) => reader.add(chunk)).on('error', () => {});
  socket.on('close', () => waiting.forEach((settle) => settle(closed())));

  function flush() {
    if (text !== '') socket.write(text);
    text = '';
  }
  /** The commands of one tick share a write. @param {Argument[]} argv */
  function write(argv) {
    if (text === '') void Promise.resolve().then(flush);
    text += `*${argv.length}\r\n`;
    for (const argument of argv) {
      if (Buffer.isBuffer(argument)) {
        text += `$${argument.length}\r\n`;
        flush();
        socket.write(argument);
        text = '\r\n';
      } else {
        text += `$${Buffer.byteLength(String(argument))}\r\n${argument}\r\n`;
      }
    }
  }
  return {
    runExactly: (argv) =>
      new Promise((resolve, reject) => {
        if (socket.destroyed) throw closed();
        waiting.set(sent++, (reply) => (reply instanceof Error ? reject(reply) : resolve(reply)));
        write(argv);
      }),
  };
}

module.exports = { redisOn };
