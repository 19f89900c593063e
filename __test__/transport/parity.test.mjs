// Oddities of servers and networks. Each case runs on both transports, over real sockets: where
// Node's fetch gets the answer, the native transport gets it too.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import * as lib from 'seed-redis-native';
import { delay, gate, pass, reset, status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import {
  commandOn,
  onBothTransports,
  range,
  rejectionOf,
  serverTest,
  startScript,
} from '../support/harness.mjs';

const BODY = '{"result":"é"}';
const LENGTH = `Content-Length: ${Buffer.byteLength(BODY)}`;
const raw =
  (...parts) =>
  async ({ response: { socket } }) => {
    for (const part of parts)
      await new Promise((done) => socket.write(part, () => setTimeout(done, 2)));
    socket.end();
  };
const head = (...lines) => [...lines, '', ''].join('\r\n');
const ok = (...lines) => head('HTTP/1.1 200 OK', 'Connection: close', ...lines);
const encoded = (name, compress) => status(200, compress(BODY), { 'Content-Encoding': name });
const bytes = Buffer.from(BODY);

const REPLIES = {
  'chunked, with an extension, a split character and a trailer': raw(
    ok('Transfer-Encoding: chunked'),
    'c;note=1\r\n',
    bytes.subarray(0, 12),
    '\r\n3\r\n',
    bytes.subarray(12),
    '\r\n0\r\nX-Trailer: 1\r\n\r\n',
  ),
  'ended by the close': raw(ok(), BODY),
  'HTTP/1.0': raw(head('HTTP/1.0 200 OK'), BODY),
  'no reason phrase': raw(head('HTTP/1.1 200', 'Connection: close', LENGTH), BODY),
  'a byte at a time': raw(...[...Buffer.from(ok(LENGTH) + BODY)].map((byte) => Buffer.of(byte))),
  'after a 102 and a 103': raw(
    head('HTTP/1.1 102 Processing'),
    head('HTTP/1.1 103 Early Hints', 'Link: </a>'),
    ok(LENGTH),
    BODY,
  ),
  'a header of 15 KB': raw(ok(LENGTH, `X-Large: ${'x'.repeat(15_000)}`), BODY),
  '500 headers': raw(ok(LENGTH, ...range(500, (at) => `X-${at}: 1`)), BODY),
  'a header that is not ASCII': raw(
    Buffer.from(ok(LENGTH, 'Upstash-Sync-Token: é'), 'latin1'),
    BODY,
  ),
  'a byte-order mark': status(200, `\ufeff${BODY}`),
  'a wrong content type': status(200, BODY, { 'Content-Type': 'text/html; charset=latin1' }),
  'a 201': status(201, BODY),
  gzip: encoded('gzip', gzipSync),
  deflate: encoded('deflate', deflateSync),
  brotli: encoded('br', brotliCompressSync),
};

onBothTransports('an odd reply is read', async ({ gateway }) => {
  for (const [name, reply] of Object.entries(REPLIES)) {
    gateway.script(reply);
    assert.deepEqual(
      await commandOn(gateway)('GET k', { retries: 0 }).catch(String),
      { result: 'é' },
      name,
    );
  }
  assert.match(gateway.requests[0].headers['accept-encoding'], /gzip/);
});

onBothTransports("a failure's body is decompressed too", async ({ gateway }) => {
  gateway.script(status(400, gzipSync('{"error":"no"}'), { 'Content-Encoding': 'gzip' }));
  await assert.rejects(commandOn(gateway)('GET k'), { redisError: 'no' });
});

serverTest("the reply's limit counts its size after decompression", async ({ gateway }) => {
  gateway.script(
    status(200, gzipSync(Buffer.alloc(2 ** 28 + 1, ' '), { level: 1 }), {
      'Content-Encoding': 'gzip',
    }),
  );
  await assert.rejects(commandOn(gateway)('GET k', { timeoutMs: 60_000 }), /limit of 256 MiB/);
});

onBothTransports('a token never follows a redirect', async ({ t, redis, gateway }) => {
  const other = await startGateway(redis);
  t.after(() => other.stop());
  for (const code of [301, 302, 307, 308]) {
    gateway.script(status(code, '', { Location: other.url }));
    await assert.rejects(commandOn(gateway)('GET k', { retries: 0 }), { httpStatus: code });
  }
  assert.equal(other.connections, 0);
});

onBothTransports('a failure whose body stalls is that status', async ({ gateway }) => {
  for (const httpStatus of [401, 429]) {
    gateway.script(({ response }) =>
      response.writeHead(httpStatus, { 'Content-Length': 99 }).write('{'),
    );
    await assert.rejects(commandOn(gateway)('GET k', { retries: 0, timeoutMs: 2000 }), {
      httpStatus,
    });
  }
});

onBothTransports('a sync token that the server finds too long is dropped', async ({ gateway }) => {
  const refuseOrGive = ({ request, send }) =>
    request.headers['upstash-sync-token']
      ? send(431, '')
      : send(200, BODY, { 'Upstash-Sync-Token': 'x'.repeat(9000) });
  gateway.otherwise = () => refuseOrGive;
  for (let count = 0; count < 3; count += 1) await commandOn(gateway)('INCR n', { retries: 0 });
  assert.equal(gateway.requests.length, 4);
});

onBothTransports("the server's Keep-Alive hint is obeyed", async ({ gateway }) => {
  // As behind a NAT: the connection is not closed, but is reset at its next use.
  const lastUse = new Map();
  gateway.listener.keepAliveTimeout = 0;
  gateway.otherwise =
    () =>
    async ({ request: { port }, response, run, send }) => {
      if (performance.now() - lastUse.get(port) > 2000) return response.socket.resetAndDestroy();
      send(...(await run()), { 'Keep-Alive': 'timeout=2' });
      lastUse.set(port, performance.now());
    };
  for (const result of [1, 2, 3]) {
    if (result > 1) await sleep(2050);
    assert.deepEqual(await commandOn(gateway)('INCR n'), { result });
  }
});

for (const [fate, fault] of [
  ['is reset', ({ response }) => response.socket.resetAndDestroy()],
  ['hangs', () => {}],
]) {
  serverTest(
    `when each idle connection ${fate} at its next use, one retry is enough`,
    async ({ gateway }) => {
      gateway.otherwise = () => delay(100);
      await Promise.all(range(10, () => commandOn(gateway)('PING')));
      const dead = new Set(gateway.requests.map(({ port }) => port));
      gateway.otherwise = ({ port }) => (dead.has(port) ? fault : pass);
      await commandOn(gateway)('PING', { retries: 1, timeoutMs: 1000 });
      assert.deepEqual([dead.size, await commandOn(gateway)('INCR n')], [10, { result: 1 }]);
    },
  );
}

serverTest(
  'an early 413 is read, though the server closes during the upload',
  async ({ gateway }) => {
    gateway.listener.removeAllListeners('request').on('request', (_, response) => {
      response.writeHead(413, { Connection: 'close' }).end('too large');
    });
    const value = 'x'.repeat(4e6);
    const errors = [];
    while (errors.length < 40)
      errors.push(await rejectionOf(lib.writeExtraKey('k', value, 60, null, { retries: 0 })));
    // The close can always win a race with the read, for fetch too.
    const read = errors.filter(({ httpStatus }) => httpStatus === 413).length;
    assert.ok(read >= 34, `${read} of 40`);
  },
);

onBothTransports(
  'a reply that came while the process was frozen is read',
  async ({ gateway, transport }) => {
    const held = gate();
    gateway.script(pass, held);
    const { child, result } = startScript(`
    import { createClient } from 'seed-redis-native';
    const client = createClient({ transport: '${transport}' });
    await client.command(['PING']);
    console.log((await client.command(['INCR', 'n'], { timeoutMs: 1000 })).result);`);
    await held.arrived;
    child.kill('SIGSTOP');
    await sleep(50);
    held.release();
    await sleep(2000);
    child.kill('SIGCONT');
    await once(child, 'close');
    assert.equal((await result).stdout, '1\n');
  },
);

serverTest('a reset in a busy pool costs one connection, not the pool', async ({ gateway }) => {
  let resets = 0;
  gateway.otherwise = () => (gateway.requests.length % 50 === 0 ? ((resets += 1), reset) : pass);
  await Promise.all(
    range(32, async () => {
      for (let count = 0; count < 100; count += 1) await commandOn(gateway)('PING', { retries: 9 });
    }),
  );
  assert.ok(
    gateway.connections < 64 + 4 * resets,
    `${gateway.connections} connections, ${resets} resets`,
  );
});
