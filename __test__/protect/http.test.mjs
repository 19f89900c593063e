// `request` and `get` of `node:http` after `protectRequests()`, which this whole process has.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http, { get, request } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createGunzip, gzipSync } from 'node:zlib';
import { configure, protectRequests } from 'seed-redis-native';
import { gate, loseReply, reset, stall, status } from '../support/faults.mjs';
import { isGuarded, range, serverTest } from '../support/harness.mjs';

protectRequests();

const headersFor = ({ token }) => ({ Authorization: `Bearer ${token}` });
async function replyTo(sent) {
  const [reply] = await once(sent, 'response');
  return { status: reply.statusCode, headers: reply.headers, body: await text(reply) };
}

/** As the helpers of worldmonitor's relay are: it gives the parsed body, or 'failed'. */
const relay = (gateway, path, command, timeout = 5000) =>
  new Promise((resolve) => {
    const options = { method: command ? 'POST' : 'GET', headers: headersFor(gateway), timeout };
    const sent = http.request(new URL(path, gateway.url), options, (reply) => {
      let body = '';
      reply.on('data', (chunk) => (body += chunk));
      reply.on('end', () => resolve(reply.statusCode === 200 ? JSON.parse(body) : 'failed'));
    });
    sent.on('error', () => resolve('failed'));
    sent.on('timeout', () => (sent.destroy(), resolve('timed out')));
    sent.end(command && JSON.stringify(command));
  });

serverTest("each of the relay's requests outlasts a lost reply", async ({ redis, gateway }) => {
  const alert = '{"type":"storm","place":"São Paulo"}';
  const release =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end";
  for (const [path, command, expected] of [
    ['/', ['SET', 'a b', alert, 'EX', '60'], { result: 'OK' }],
    ['/get/a%20b', undefined, { result: alert }],
    ['/', ['EXPIRE', 'a b', '90'], { result: 1 }],
    [
      '/pipeline',
      [
        ['GET', 'a b'],
        ['GET', 'none'],
      ],
      [{ result: alert }, { result: null }],
    ],
    ['/', ['SET', 'lock', 'me', 'NX', 'EX', '60'], { result: 'OK' }],
    ['/', ['LPUSH', 'alerts', alert], { result: 1 }],
    ['/', ['EVAL', release, '1', 'lock', 'me'], { result: 1 }],
    ['/', ['DEL', 'a b'], { result: 1 }],
  ]) {
    gateway.script(loseReply);
    assert.deepEqual(await relay(gateway, path, command), expected, String(command));
  }
  assert.deepEqual(await redis.run('LRANGE', 'alerts', 0, -1), [alert]);
});

serverTest('in an outage the relay still sees its failure', async ({ gateway }) => {
  for (const fault of [status(503), reset]) {
    gateway.otherwise = () => fault;
    assert.equal(await relay(gateway, '/get/k'), 'failed');
  }
});

serverTest("the caller's timeout ends a hang, and all its requests", async ({ gateway }) => {
  const closed = [];
  gateway.otherwise = () => (exchange) => closed.push(once(exchange.response, 'close'));
  assert.equal(await relay(gateway, '/get/k', undefined, 800), 'timed out');
  await Promise.all(closed);
  assert.ok([1, 2].includes(closed.length), `${closed.length} requests`);
});

serverTest('no retry is begun that the timeout would cut short', async ({ gateway }) => {
  configure({ baseDelayMs: 60_000 });
  gateway.script(status(503));
  assert.deepEqual([await relay(gateway, '/get/k'), gateway.requests.length], ['failed', 1]);
});

serverTest('a caller that ignores its timeout still gets the reply', async ({ gateway }) => {
  const slow = gate();
  gateway.otherwise = () => slow;
  const sent = get(`${gateway.url}/ping`, { headers: headersFor(gateway) });
  sent.setTimeout(50, slow.release);
  assert.equal((await replyTo(sent)).body, '{"result":"PONG"}');
});

serverTest("the caller's signal aborts the request", async ({ gateway }) => {
  const [held, controller] = [gate(stall), new AbortController()];
  gateway.script(held);
  const sent = get(`${gateway.url}/ping`, {
    headers: headersFor(gateway),
    signal: controller.signal,
  });
  await held.arrived;
  controller.abort();
  await assert.rejects(replyTo(sent), { name: 'AbortError' });
});

serverTest('every form of the arguments is protected', async ({ redis, gateway }) => {
  const [url, headers, { port }] = [`${gateway.url}/incr/n`, headersFor(gateway), gateway];
  const authorized = (sent) => sent.setHeader('Authorization', headers.Authorization).end();
  const forms = [
    () => get(url, { headers }),
    () => http.get(new URL(url), { headers }, () => {}),
    () => get({ hostname: '127.0.0.1', port, path: '/incr/n', headers }),
    () => get({ host: '127.0.0.1', port: String(port), path: '/incr/n', headers }, () => {}),
    () => get('http://127.0.0.1:1/other', { port, path: '/incr/n', headers }),
    () => get(url, { headers, agent: false }),
    () => get(url, { headers, agent: new http.Agent({ keepAlive: true }) }),
    () => get(url, { headers: ['Authorization', headers.Authorization] }),
    () => authorized(request(url)),
    () => authorized(request(new URL(url), () => {})),
    () => {
      const sent = request(gateway.url, { method: 'POST', headers });
      return Readable.from(['["INCR",', '"n"]']).pipe(sent);
    },
  ];
  for (const [at, send] of forms.entries()) {
    gateway.script(loseReply);
    assert.equal((await replyTo(send())).body, `{"result":${at + 1}}`, String(send));
  }
  assert.equal(await redis.run('GET', 'n'), String(forms.length));
});

serverTest('the caller sees the real status, headers and body', async ({ gateway }) => {
  const ask = (path, headers = headersFor(gateway)) =>
    replyTo(get(gateway.url + path, { headers }));
  gateway.script(status(451, gzipSync('née'), { 'X-Reason': 'law', 'Content-Encoding': 'gzip' }));
  const [reply] = await once(
    get(`${gateway.url}/get/k`, { headers: headersFor(gateway) }),
    'response',
  );
  const { statusCode, headers } = reply;
  assert.deepEqual(
    [
      statusCode,
      headers['x-reason'],
      headers['content-encoding'],
      await text(reply.pipe(createGunzip())),
    ],
    [451, 'law', 'gzip', 'née'],
  );
  assert.equal((await ask('/get/k', { Authorization: 'Bearer wrong' })).status, 401);
  await ask('/set/k/text');
  const refused = await ask('/incr/k');
  assert.deepEqual(
    [refused.status, JSON.parse(refused.body).error],
    [400, 'ERR value is not an integer or out of range'],
  );
});

serverTest("a network failure has Node's own code", async ({ gateway }) => {
  gateway.stop();
  await assert.rejects(replyTo(get(`${gateway.url}/ping`)), { code: 'ECONNREFUSED' });
});

serverTest('a large value travels both ways, beside many small ones', async ({ gateway }) => {
  const value = 'é'.repeat(2e6);
  await relay(gateway, '/', ['SET', 'k', value]);
  const counts = await Promise.all(range(200, () => relay(gateway, '/', ['INCR', 'n'], 60_000)));
  assert.equal(new Set(counts.map(({ result }) => result)).size, 200);
  assert.ok((await relay(gateway, '/get/k')).result === value);
});

serverTest('a request that is no command passes through, as a stream', async ({ gateway }) => {
  gateway.script(({ response }) => response.writeHead(200).write('data: hello\n'));
  const [reply] = await once(
    get(`${gateway.url}/subscribe/news`, { headers: headersFor(gateway) }),
    'response',
  );
  assert.equal(String((await once(reply, 'data'))[0]), 'data: hello\n');
  reply.destroy();
});

serverTest('a request with its own way to connect is protected', async ({ redis, gateway }) => {
  class Tunnel extends http.Agent {}
  for (const options of [{ agent: new Tunnel() }, { localAddress: '127.0.0.1' }]) {
    gateway.script(loseReply);
    await replyTo(get(`${gateway.url}/incr/n`, { headers: headersFor(gateway), ...options }));
  }
  assert.deepEqual(
    [gateway.requests.filter(isGuarded).length, await redis.run('GET', 'n')],
    [4, '2'],
  );
});

serverTest('bad arguments fail as they do in Node', ({ gateway }) => {
  assert.throws(() => request('not a url'), { code: 'ERR_INVALID_URL' });
  assert.throws(() => request({ host: 7 }), { code: 'ERR_INVALID_ARG_TYPE' });
  assert.throws(() => request(gateway.url, { method: 'a b' }), { code: 'ERR_INVALID_HTTP_TOKEN' });
  assert.throws(() => request(gateway.url, { agent: {} }), { code: 'ERR_INVALID_ARG_TYPE' });
  assert.throws(() => request(gateway.url.replace('http', 'https')), {
    code: 'ERR_INVALID_PROTOCOL',
  });
});
