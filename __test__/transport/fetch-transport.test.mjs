// The stubs with which seeders' own tests replace fetch and setTimeout.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { rejectionOf, serverTest } from '../support/harness.mjs';

const OK = { ok: true, json: async () => ({ result: 'OK' }) };
const fetchTest = (name, body) => serverTest(name, body, { transport: 'fetch' });

/** Answers each call with the next response, or throws it if it is an error. The last repeats. */
function stubFetch(t, ...responses) {
  return t.mock.method(globalThis, 'fetch', async () => {
    const response = responses.length > 1 ? responses.shift() : responses[0];
    if (response instanceof Error) throw response;
    return response;
  }).mock;
}

/** Fires every timer at once, and gives the list of delays. */
function stubTimers(t) {
  delete process.env.WM_SEED_RETRY_DELAY_MS;
  const delays = [];
  t.mock.method(globalThis, 'setTimeout', (callback, ms) => {
    delays.push(ms);
    callback();
  });
  return delays;
}

fetchTest(
  'fetch gets a string URL, plain headers, a string body and a signal',
  async ({ t, gateway }) => {
    const fetch = stubFetch(t, OK);
    await lib.writeExtraKey('k', 1, 60);
    const [url, { method, headers, body, signal }] = fetch.calls[0].arguments;
    assert.deepEqual([url, method, body], [gateway.url, 'POST', '["SET","k","1","EX",60]']);
    assert.deepEqual(headers, {
      Authorization: `Bearer ${gateway.token}`,
      'Content-Type': 'application/json',
    });
    assert.ok(signal instanceof AbortSignal);
    assert.deepEqual(gateway.requests, []);
  },
);

fetchTest('a response may be partial, and each backoff is one setTimeout', async ({ t }) => {
  const delays = stubTimers(t);
  stubFetch(
    t,
    { ok: false },
    { ok: false, status: 503 },
    { ok: false, status: 429, headers: { 'RETRY-after': 9 } },
    {
      ok: false,
      status: 429,
      headers: new Headers({ 'Retry-After': '20' }),
      text: () => Promise.reject(new Error('gone')),
    },
    OK,
  );
  await lib.writeExtraKey('k', 1, 60, null, { retries: 4 });
  assert.deepEqual(delays, [1000, 2000, 9000, 20_000]);
});

fetchTest(
  'a thrown error is retried, and reaches the caller as the same object',
  async ({ t, gateway }) => {
    const thrown = new TypeError('fetch failed');
    const fetch = stubFetch(t, thrown);
    assert.equal(await rejectionOf(lib.writeExtraKey('k', 1, 60)), thrown);
    assert.deepEqual(Object.keys(thrown), []);
    assert.equal(await rejectionOf(lib.redisCommand(gateway.url, 'token', ['GET', 'k'])), thrown);
    assert.equal(thrown.nonRetryable, true);
    await rejectionOf(lib.writeExtraKey('k', 1, 60));
    assert.equal(fetch.callCount(), 9);
  },
);

fetchTest(
  "a thrown error's cause says whether a counter may be retried",
  async ({ t, gateway }) => {
    const failure = (code) => new TypeError('fetch failed', { cause: { code } });
    const fetch = stubFetch(t, failure('ECONNREFUSED'), failure('ECONNRESET'), OK);
    const error = await rejectionOf(lib.redisCommand(gateway.url, 'token', ['INCR', 'k']));
    assert.deepEqual([error.cause.code, fetch.callCount()], ['ECONNRESET', 2]);
  },
);

fetchTest('json() fails as invalid JSON or as a failed body', async ({ t }) => {
  lib.configure({ retries: 0 });
  stubFetch(
    t,
    ...[new SyntaxError('bad'), new Error('cut')].map((error) => ({
      ok: true,
      json: () => Promise.reject(error),
    })),
  );
  await assert.rejects(lib.writeExtraKey('k', 1, 60), {
    message: 'Extra key k returned invalid JSON (HTTP 200)',
  });
  await assert.rejects(lib.writeExtraKey('k', 1, 60), {
    name: 'TypeError',
    message: 'fetch failed',
  });
});

fetchTest('an attempt times out even if the stub ignores its signal', async ({ t }) => {
  const delays = stubTimers(t);
  const fetch = stubFetch(t, new Promise(() => {}), OK);
  await lib.writeExtraKey('k', 1, 60, null, { timeoutMs: 200 });
  assert.deepEqual([fetch.calls[0].arguments[1].signal.aborted, delays], [true, [1000]]);
});

fetchTest('withRetry sleeps through the current setTimeout', async ({ t }) => {
  const delays = stubTimers(t);
  await rejectionOf(lib.withRetry(() => Promise.reject(new Error('down'))));
  assert.deepEqual(delays, [1000, 2000, 4000]);
});

fetchTest(
  'a counter is not retried when its open socket loses the route',
  async ({ t, gateway }) => {
    const failure = (step) =>
      new TypeError('fetch failed', {
        cause: { code: 'EHOSTUNREACH', message: `${step} EHOSTUNREACH` },
      });
    const fetch = stubFetch(t, failure('connect'), failure('read'), OK);
    await rejectionOf(lib.redisCommand(gateway.url, 'token', ['INCR', 'k']));
    assert.equal(fetch.callCount(), 2);
  },
);

fetchTest('a token is blanked even when its padding is escaped', async ({ t, gateway }) => {
  stubFetch(t, new Response(String.raw`AXabcdefgh\u003d`, { status: 400 }));
  const error = await rejectionOf(lib.redisCommand(gateway.url, 'AXabcdefgh=', ['PING']));
  assert.equal(error.message, String.raw`Redis PING failed: HTTP 400 — <token>\u003d`);
});
