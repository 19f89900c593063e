import assert from 'node:assert/strict';
import { Redis } from '@upstash/redis';
import { configure, wrapFetch, writeExtraKey } from 'seed-redis-native';
import {
  delay,
  late,
  loseReply,
  pass,
  refuseSome,
  reset,
  stall,
  status,
  throttle,
} from '../support/faults.mjs';
import { startGateway, TOKEN } from '../support/gateway.mjs';
import { commands, onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';
import { SERVERS } from '../support/profiles.mjs';

const headers = { Authorization: `Bearer ${TOKEN}`, 'Content-Type': 'application/json' };
const inBase64 = { ...headers, 'Upstash-Encoding': 'base64' };
const post = (body, more) => ({ method: 'POST', headers, body: JSON.stringify(body), ...more });
const answerOf = async (response) => [response.status, await response.text()];

/** Each gives `fetch`'s arguments. The first ones are idempotent, and the rest are not. */
const IDEMPOTENT = {
  'a command': (url) => [url, post(['SET', 'k', 'Zürich', 'EX', 60])],
  'a URL, and Headers': (url) => [
    new URL(url),
    post(['GET', 'old'], { headers: new Headers(headers) }),
  ],
  'a Request': (url) => [new Request(`${url}/`, post(['DEL', 'old']))],
  'a Request and an init': (url) => [new Request(url, post(['PING'])), { body: '["GET","old"]' }],
  'header pairs, and bytes': (url) => [
    url,
    { method: 'post', headers: Object.entries(headers), body: Buffer.from('["GET","old"]') },
  ],
  'a Blob': (url) => [url, post(null, { body: new Blob(['["GET","old"]']) })],
  'a pipeline': (url) => [`${url}/pipeline`, post(commands('SET k v', 'GET k', 'GET list'))],
  'a read by GET': (url) => [`${url}/get/old`, { headers }],
  'a write by GET': (url) => [`${url}/set/a%2Fb/v/ex/60`, { headers }],
  'a write by POST': (url) => [`${url}/set/k?EX=60`, post({ a: 1 })],
  'a POST with no body': (url) => [`${url}/expire/old/60`, { method: 'POST', headers }],
  'a binary write': (url) => [
    `${url}/set/k?EX=60`,
    post(null, { body: new Uint8Array([255, 0, 1]) }),
  ],
};
const NOT_IDEMPOTENT = {
  'a counter by GET': (url) => [`${url}/incr/n`, { headers }],
  'a large integer': (url) => [url, post(['INCRBY', 'n', '9007199254740993'])],
  'a transaction': (url) => [
    `${url}/multi-exec`,
    post(commands('INCR n', 'INCR old', 'LPOP list')),
  ],
  'a read, then a write': (url) => [
    `${url}/pipeline`,
    post(commands('LRANGE list 0 -1', 'DEL list', 'GET none')),
  ],
  base64: (url) => [
    `${url}/pipeline`,
    post(commands('SET k v', 'LPOP list', 'INCR old', 'INCRBY n 9007199254740993'), {
      headers: inBase64,
    }),
  ],
};
const REFUSED = {
  'a wrong type': (url) => [url, post(['INCR', 'list'])],
  'an unknown command': (url) => [url, post(['NOSUCH', 'k'])],
  'malformed entries': (url) => [
    `${url}/pipeline`,
    post(commands('INCR n', 'NOSUCH k', 'SET k', 'INCR n')),
  ],
  'a malformed transaction': (url) => [`${url}/multi-exec`, post(commands('INCR n', 'SET k'))],
  'a null word': (url) => [url, post(['SET', 'k', null])],
  'a wrong token': (url) => [
    url,
    post(['SET', 'k', 1], { headers: { Authorization: 'Bearer wrong' } }),
  ],
  'no token': (url) => [`${url}/get/old`],
};

async function outcomeOf(redis, send) {
  await redis.run('FLUSHALL');
  await redis.run('SET', 'old', 'text');
  await redis.run('RPUSH', 'list', 'é', '');
  const answer = await answerOf(await send());
  return [...answer, await redis.runExactly(['MGET', 'k', 'n', 'old', 'a/b'])];
}

for (const exactlyOnce of [false, true]) {
  for (const profile of SERVERS) {
    onBothTransports(
      `each form gets what fetch gets (${profile}, exactlyOnce: ${exactlyOnce})`,
      async ({ redis, gateway }) => {
        const wrapped = wrapFetch(fetch, { exactlyOnce });
        for (const [name, form] of Object.entries({
          ...IDEMPOTENT,
          ...NOT_IDEMPOTENT,
          ...REFUSED,
        })) {
          // A guarded write goes to `/`, so it passes on a server that lacks its path.
          if (profile === 'srh' && exactlyOnce && /(write|counter) by|no body|binary/.test(name))
            continue;
          const expected = await outcomeOf(redis, () => fetch(...form(gateway.url)));
          assert.deepEqual(
            await outcomeOf(redis, () => wrapped(...form(gateway.url))),
            expected,
            name,
          );
        }
      },
      { profile },
    );
  }

  onBothTransports(
    `each form succeeds on its retry (exactlyOnce: ${exactlyOnce})`,
    async ({ redis, gateway }) => {
      const wrapped = wrapFetch(fetch, { exactlyOnce });
      for (const [name, form] of Object.entries({ ...IDEMPOTENT, ...NOT_IDEMPOTENT })) {
        const expected = await outcomeOf(redis, () => fetch(...form(gateway.url)));
        const isSafe = exactlyOnce || name in IDEMPOTENT;
        for (const fault of [
          throttle('1'),
          ...(isSafe ? [status(503), reset] : []),
          ...(exactlyOnce ? [loseReply] : []),
        ]) {
          gateway.script(fault);
          assert.deepEqual(
            await outcomeOf(redis, () => wrapped(...form(gateway.url))),
            expected,
            name,
          );
        }
      }
    },
  );
}

onBothTransports(
  'what is not idempotent is not repeated, whatever its method',
  async ({ gateway }) => {
    for (const form of Object.values(NOT_IDEMPOTENT)) {
      gateway.script(status(503, 'down', { 'X-Why': 'test' }), loseReply);
      const response = await wrapFetch(fetch)(...form(gateway.url));
      assert.ok(response instanceof Response);
      assert.deepEqual(
        [...(await answerOf(response)), response.headers.get('x-why')],
        [503, 'down', 'test'],
      );
      await assert.rejects(wrapFetch(fetch)(...form(gateway.url)), {
        name: 'TypeError',
        message: 'fetch failed',
      });
    }
    assert.equal(gateway.requests.length, 2 * Object.keys(NOT_IDEMPOTENT).length);
  },
);

onBothTransports("a pipeline's temporary refusal is retried alone", async ({ gateway }) => {
  gateway.script(refuseSome((_, at) => at === 1, 'LOADING Redis is loading'));
  const response = await wrapFetch(fetch)(
    `${gateway.url}/pipeline`,
    post(commands('INCR a', 'INCR b')),
  );
  assert.deepEqual(await response.json(), [{ result: 1 }, { result: 1 }]);
});

serverTest(
  'any other request goes to the given fetch, once and untouched',
  async ({ t, gateway }) => {
    const { url, port } = gateway;
    const given = t.mock.fn(async () => 'theirs');
    const stream = () => ({
      method: 'POST',
      body: new Blob(['["PING"]']).stream(),
      duplex: 'half',
    });
    const others = [
      ['https://source.example/data', { headers }],
      [`http://127.0.0.1:${port + 1}/get/k`],
      [`http://localhost:${port}/get/k`],
      [`${url}@source.example/get/k`],
      ['not a URL'],
      [url, stream()],
      [new Request(url, stream())],
      [url, post(['PING'], { method: 'PUT' })],
      [url, post(['PING'], { dispatcher: { isMockActive: true } })],
      [url, post(['PING'], { headers: { 'Upstash-Response-Format': 'resp2' } })],
      [url, post({ not: 'a command' })],
      [`${url}/subscribe/channel`, { headers }],
      [`${url}/get/k?_token=${TOKEN}`],
    ];
    for (const args of others) {
      assert.equal(await wrapFetch(given)(...args), 'theirs');
      const got = given.mock.calls.at(-1).arguments;
      assert.ok(
        got.length === args.length &&
          got.every((each, at) => each === args[at]) &&
          !args[0].bodyUsed,
      );
    }
    assert.deepEqual([given.mock.callCount(), gateway.requests], [others.length, []]);
  },
);

serverTest(
  "the URL is looked up at each call, and the caller's headers are what is sent",
  async ({ t, redis, gateway }) => {
    const [wrapped, other] = [wrapFetch(fetch), await startGateway(redis)];
    t.after(() => other.stop());
    Object.assign(process.env, {
      UPSTASH_REDIS_REST_URL: `${other.url.toUpperCase()}/`,
      UPSTASH_REDIS_REST_TOKEN: '',
    });
    for (const server of [other, gateway]) server.script(status(503));
    const send = ({ url }) =>
      wrapped(url, post(['PING'], { headers: { ...headers, 'User-Agent': 'mine' } }));
    assert.deepEqual([(await send(other)).status, (await send(gateway)).status], [200, 503]);
    assert.equal(other.requests[1].headers['user-agent'], 'mine');
    await wrapped(`${other.url}/get/k`);
    assert.equal(other.requests[2].headers.authorization, undefined);
  },
);

onBothTransports(
  "the caller's signal bounds the call, and a hedge beats a stall",
  async ({ redis, gateway }) => {
    const slower = late();
    gateway.script(slower);
    const hedged = wrapFetch(fetch, { exactlyOnce: true, hedgeAfterMs: 50 });
    const response = await hedged(`${gateway.url}/incr/n`, {
      headers,
      signal: AbortSignal.timeout(60_000),
    });
    await slower.land();
    assert.deepEqual([await response.json(), await redis.run('GET', 'n')], [{ result: 1 }, '1']);

    const cutShort = (options) => {
      const controller = new AbortController();
      configure({ logger: { ...console, warn: () => controller.abort('stop') } });
      return wrapFetch(
        fetch,
        options,
      )(new Request(`${gateway.url}/get/k`, { headers, signal: controller.signal }));
    };
    delete process.env.WM_SEED_RETRY_DELAY_MS;
    gateway.script(throttle('60'), stall);
    assert.equal((await cutShort()).status, 429);
    assert.equal(await rejectionOf(cutShort({ timeoutMs: 100, baseDelayMs: 1e6 })), 'stop');
  },
);

serverTest('a redirect is left to fetch', async ({ gateway }) => {
  const moved = status(307, '', { Location: '/get/other' });
  gateway.script(moved, moved, pass);
  const response = await wrapFetch(fetch)(`${gateway.url}/get/k`, { headers });
  assert.deepEqual([response.redirected, await response.json()], [true, { result: null }]);
});

onBothTransports(
  'as globalThis.fetch it does not call itself, or multiply attempts',
  async ({ t, gateway }) => {
    t.mock.method(globalThis, 'fetch', wrapFetch(wrapFetch(fetch)));
    gateway.otherwise = () => status(503);
    await rejectionOf(writeExtraKey('k', 1, 60));
    assert.equal((await fetch(`${gateway.url}/get/k`, { headers })).status, 503);
    assert.equal(gateway.requests.length, 6);
  },
);

serverTest('@upstash/redis works through it', async ({ t, gateway }) => {
  t.mock.method(globalThis, 'fetch', wrapFetch(fetch, { exactlyOnce: true }));
  const sdk = new Redis({ url: gateway.url, token: TOKEN, retry: false });
  await sdk.rpush('q', { city: 'Zürich' }, 2);
  gateway.script(loseReply);
  assert.deepEqual([await sdk.lpop('q'), await sdk.llen('q')], [{ city: 'Zürich' }, 1]);
});

serverTest('bad arguments are refused at once', () => {
  assert.throws(() => wrapFetch(), /wrapFetch: fetch must be a function/);
  assert.throws(() => wrapFetch(fetch, { retrys: 1 }), /wrapFetch: unknown option retrys/);
});

serverTest(
  'an earlier 429 is not the answer for a write that may have run since',
  async ({ gateway }) => {
    gateway.script(throttle('1'), loseReply);
    await assert.rejects(wrapFetch(fetch)(`${gateway.url}/incr/n`, { headers }), {
      mayHaveRun: true,
    });
  },
);

serverTest(
  'without scripts a slow SET is not hedged, so no copy of it lands after the next',
  async ({ redis, gateway }) => {
    const wrapped = wrapFetch(fetch, { exactlyOnce: true, hedgeAfterMs: 20 });
    await wrapped(gateway.url, post(['SET', 'k', 'first']));
    gateway.requests.length = 0;
    gateway.script(delay(200));
    for (const value of ['old', 'new']) await wrapped(gateway.url, post(['SET', 'k', value]));
    assert.deepEqual([await redis.run('GET', 'k'), gateway.requests.length], ['new', 2]);
  },
  { profile: 'proxy' },
);

onBothTransports('a clone of the response has its URL too', async ({ gateway }) => {
  const response = await wrapFetch(fetch)(`${gateway.url}/ping`, { headers });
  const clone = response.clone().clone();
  assert.deepEqual([clone.url, await clone.text()], [`${gateway.url}/ping`, await response.text()]);
});

serverTest('a guarded request asks only for encodings that can be decoded', async ({ gateway }) => {
  const init = { headers: { ...headers, 'Accept-Encoding': 'zstd, gzip' } };
  await wrapFetch(fetch, { exactlyOnce: true })(`${gateway.url}/incr/n`, init);
  assert.match(gateway.requests[0].headers['accept-encoding'], /^((gzip|deflate|br),? ?)+$/);
});
