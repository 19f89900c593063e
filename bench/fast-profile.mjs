// A gateway profile that spends little CPU, so that bulk work measures the client and not the server,
// which shares its two cores. It carries UTF-8 through as Latin-1, and speaks RESP to Redis itself.
import { connect } from 'node:net';
import { hashOf } from '../lib/testing/scripts.js';
import { commandsOf } from '../lib/testing/upstash.js';

/** @typedef {string | number | null | Error | Reply[]} Reply */

/** @param {string} socketPath @returns {import('../lib/testing/gateway.js').Profile} */
export function fastProfile(socketPath) {
  const socket = connect(socketPath).unref();
  /** @type {{ count: number, replies: Reply[], resolve: (replies: Reply[]) => void }[]} */
  const waiting = [];
  let [text, at] = ['', 0];

  /** Pauses whenever it needs more text. @returns {Generator<void, Reply>} */
  function* readReply() {
    while (!text.includes('\r\n', at)) yield;
    const [kind, line] = [text[at], text.slice(at + 1, text.indexOf('\r\n', at))];
    at += line.length + 3;
    if (kind === '+' || kind === '-') return kind === '+' ? line : new Error(line);
    const number = Number(line);
    if (kind === ':' || number < 0) return kind === ':' ? number : null;
    if (kind === '$') {
      while (text.length < at + number + 2) yield;
      at += number + 2;
      return text.slice(at - number - 2, at - 2);
    }
    const items = [];
    while (items.length < number) items.push(yield* readReply());
    return items;
  }
  const reader = (function* () {
    for (;;) {
      const reply = yield* readReply();
      const [{ count, replies, resolve }] = waiting;
      if (replies.push(reply) === count) resolve(waiting.splice(0, 1)[0].replies);
    }
  })();
  socket.setEncoding('latin1').on('data', (chunk) => {
    [text, at] = [text.slice(at) + chunk, 0];
    reader.next();
  });

  /** @param {unknown[][]} commands @returns {Promise<Reply[]>} */
  function run(commands) {
    let request = '';
    for (const words of commands) {
      request += `*${words.length}\r\n`;
      for (const word of words) request += `$${String(word).length}\r\n${word}\r\n`;
    }
    socket.write(request, 'latin1');
    return new Promise((resolve) => waiting.push({ count: commands.length, replies: [], resolve }));
  }

  /** Redis lacks Upstash's flag for key locking, so a harmless one stands in for it. */
  const hashes = new Map();
  /** @param {unknown[]} words */
  function replaceKeyLocking(words) {
    if (words[0] === 'EVALSHA') words[1] = hashes.get(words[1]) ?? words[1];
    if (words[0] !== 'EVAL') return;
    const sent = String(words[1]);
    words[1] = sent.replace('allow-key-locking', 'no-cluster');
    hashes.set(hashOf(sent), hashOf(words[1]));
  }

  /** @type {(reply: Reply) => Reply} */
  const inBase64 = (reply) => {
    if (Array.isArray(reply)) return reply.map(inBase64);
    return typeof reply === 'string' && reply !== 'OK' ? btoa(reply) : reply;
  };

  return {
    maxBytes: Infinity,
    commandsOf: (/** @type {string} */ path, /** @type {Buffer} */ body) =>
      commandsOf(path, body.toString('latin1')),
    async execute(_redis, { path, headers, commands }) {
      commands.slice(0, 3).forEach(replaceKeyLocking);
      const isAtomic = path === '/multi-exec';
      const replies = await run(isAtomic ? [['MULTI'], ...commands, ['EXEC']] : commands);
      const entries = (isAtomic ? /** @type {Reply[]} */ (replies.at(-1)) : replies).map((reply) =>
        reply instanceof Error
          ? { error: reply.message }
          : { result: headers['upstash-encoding'] ? inBase64(reply) : reply },
      );
      const body = JSON.stringify(isAtomic || path === '/pipeline' ? entries : entries[0]);
      return [path === '/' && entries[0].error ? 400 : 200, Buffer.from(body, 'latin1')];
    },
  };
}
