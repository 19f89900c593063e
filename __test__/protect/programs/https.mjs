// Programs that use `https.request`.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGunzip } from 'node:zlib';
import { closeAfterReply, compress, neverAnswer, redirect, trickle } from './servers.mjs';
import { eventsOf, headers, open, say, send, url } from './tools.mjs';

const INCR = '["INCR","n"]';

async function commonRequests(options) {
  say(await send(['SET', 'k', 'Zürich', 'EX', 600], options));
  say(await eventsOf(https.get(`${url}/get/k`, { headers, ...options })));
  say(await eventsOf(https.get(`${url}/incr/k`, { headers, ...options })));
  say(
    await send(
      [
        ['INCR', 'n'],
        ['LLEN', 'n'],
      ],
      options,
      '/pipeline',
    ),
  );
}

async function orderedPushes() {
  const agent = new https.Agent({ keepAlive: true, maxSockets: 1 });
  const push = (_, at) => send(['RPUSH', 'q', at], { agent });
  say(await Promise.all(Array.from({ length: 30 }, push)));
}

function exitAtFinish() {
  // The pause is for the test gateway, which drops a request whose client has gone.
  const exit = () =>
    process.exit(Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500) && 0);
  open().end(INCR, exit);
}

export const programs = {
  'commands, pipelines and refusals': { run: commonRequests },
  'a server that closes each connection': { run: commonRequests, server: closeAfterReply },
  'no agent': { run: () => commonRequests({ agent: false }) },
  'an agent of its own class, with a private CA': {
    hasPrivateCa: true,
    run() {
      class Counting extends https.Agent {
        createConnection(...args) {
          say('a new connection');
          return super.createConnection(...args);
        }
      }
      const ca = readFileSync(process.env.PRIVATE_CA);
      return commonRequests({ agent: new Counting({ keepAlive: true }), ca });
    },
  },
  'the socket': {
    async run() {
      for (let turn = 0; turn < 2; turn += 1) {
        const request = open().end(INCR);
        request.on('socket', (socket) => socket.once('secureConnect', () => say('secureConnect')));
        const [response] = await once(request, 'response');
        const { socket } = response;
        say(socket.encrypted, socket.getPeerCertificate().subject, request.reusedSocket);
        say(request.method, request.path, request.writableEnded, response.req === request);
        say(await text(response));
        await sleep(5);
      }
    },
  },
  'ordered writes with maxSockets: 1': { run: orderedPushes },
  'the same on a server that refuses scripts': { run: orderedPushes, profile: 'proxy' },
  'a large write that ends after a later one, with maxSockets: 1': {
    profile: 'proxy',
    isGuarded: false,
    async run() {
      const agent = new https.Agent({ keepAlive: true, maxSockets: 1 });
      const large = (key) => ['SET', key, 'x'.repeat(1_040_000)];
      const [slow, quick] = [open({ agent }), send(large('b'), { agent })];
      await sleep(200);
      say(await Promise.all([eventsOf(slow.end(JSON.stringify(large('a')))), quick]));
    },
  },
  'a reply that flows for longer than the timeout': {
    server: trickle,
    run: async () => say(await send(['INCR', 'n'], { timeout: 1000 })),
  },
  'a timeout, and each way to give up': {
    server: neverAnswer,
    async run() {
      const request = open({ timeout: 1000 }).end(INCR);
      say(await eventsOf(request.on('timeout', () => request.destroy())));
      const mine = Object.assign(new Error('mine'), { code: 'MINE' });
      for (const giveUp of [(it) => it.destroy(mine), (it) => it.abort()]) {
        const slow = open().end('["PING"]');
        say(await eventsOf(slow.on('finish', () => giveUp(slow))));
        const unsent = open().end(INCR);
        const events = eventsOf(unsent);
        giveUp(unsent);
        say(await events);
      }
      say(await send(['INCR', 'n'], { signal: AbortSignal.abort() }));
      say(await send(['PING'], { signal: AbortSignal.timeout(1000) }));
    },
  },
  "an exit at 'finish'": { run: exitAtFinish },
  "an exit at 'finish', on a server that refuses scripts": { run: exitAtFinish, profile: 'proxy' },
  'streamed bodies': {
    async run() {
      const piped = open();
      const events = eventsOf(piped);
      await pipeline(Readable.from(['["INCR",', Buffer.from('"n"]')]), piped);
      say(await events);

      const stepwise = open();
      await new Promise((resolve) => stepwise.write('5b22494e4352222c', 'hex', resolve));
      say(await eventsOf(stepwise.end('"n"]', () => say('ended'))));

      const unended = open({ headers: { ...headers, 'Content-Length': INCR.length } });
      unended.write(INCR);
      say(await text((await once(unended, 'response'))[0]));
      unended.destroy();
    },
  },
  'a head that is sent first': {
    isGuarded: false,
    async run() {
      const flushed = open();
      flushed.flushHeaders();
      say(await eventsOf(flushed.end(INCR)));
      const expecting = open({ headers: { ...headers, Expect: '100-continue' } });
      say(await eventsOf(expecting.on('continue', () => expecting.end(INCR))));
    },
  },
  'a write after the end': {
    async run() {
      const request = open().end(INCR);
      const events = eventsOf(request);
      say(request.write('more', (error) => say(error.code, error.message)));
      say(request.end('more') === request, await events);
    },
  },
  'a chunk of the wrong type': {
    isGuarded: false,
    async run() {
      const request = open();
      try {
        request.write(7);
      } catch (error) {
        say(error.code, await eventsOf(request.end(INCR)));
      }
    },
  },
  'a response that nobody listens for, and an exception in a listener': {
    async run() {
      await once(open().end(INCR), 'close');
      process.once(
        'uncaughtException',
        (error, origin) => (say(error.message, origin), process.exit()),
      );
      open()
        .end(INCR)
        .on('response', () => {
          throw new Error('mine');
        });
    },
  },
  'a compressed reply': {
    server: compress,
    async run() {
      const request = open({ headers: { ...headers, 'Accept-Encoding': 'gzip' } }).end(INCR);
      const [response] = await once(request, 'response');
      say(response.headers['content-encoding'], await text(response.pipe(createGunzip())));
    },
  },
  'a redirect': { server: redirect, run: async () => say(await send(['INCR', 'n'])) },
};
