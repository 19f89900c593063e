import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { test } from 'node:test';
import * as lib from 'seed-redis-native';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

onBothTransports("withRetry calls fn at once, and always in the caller's context", async () => {
  const storage = new AsyncLocalStorage();
  const contexts = [];
  const flaky = () => {
    if (contexts.push(storage.getStore()) < 3) throw new Error('not yet');
    return 'done';
  };
  const outcome = storage.run('mine', () => lib.withRetry(flaky));
  assert.deepEqual(contexts, ['mine']);
  assert.equal(await outcome, 'done');
  assert.deepEqual(contexts, ['mine', 'mine', 'mine']);
});

serverTest(
  'withRetry takes zero for both numbers, and no retry option from configure',
  async ({ logs }) => {
    lib.configure({ retries: 9, baseDelayMs: 7, deadlineMs: 1, jitter: 1 });
    const failing = () => Promise.reject('plain text');
    await rejectionOf(lib.withRetry(failing, 0));
    await rejectionOf(lib.withRetry(failing, 1, 0));
    await rejectionOf(lib.withRetry(failing, '1'));
    assert.deepEqual(logs, [
      'warn:  Retry 1/1 in 0ms: plain text',
      'warn:  Retry 1/1 in 1000ms: plain text',
    ]);
  },
);

test('parseRetryAfterMs reads a date against Date.now', (t) => {
  t.mock.method(Date, 'now', () => Date.parse('2030-01-01T00:00:00Z'));
  assert.equal(lib.parseRetryAfterMs('Tue, 01 Jan 2030 00:00:42 GMT'), 42_000);
});

test('isTransientRedisError looks at messages and codes in any letter case', () => {
  const errors = [
    { message: 'Fetch Failed' },
    { code: 'und_err_socket' },
    new Error('x', { cause: new Error('Connect Timeout Error') }),
  ];
  assert.deepEqual(errors.map(lib.isTransientRedisError), [true, true, true]);
  const unreadable = new Proxy({}, { get: () => assert.fail('a trap that throws') });
  assert.deepEqual([null, 5, new Error('x'), unreadable].map(lib.isTransientRedisError), [
    false,
    false,
    false,
    false,
  ]);
});

test('PERMANENT_4XX_STATUSES', () => {
  assert.deepEqual(lib.PERMANENT_4XX_STATUSES, new Set([400, 401, 403, 404, 410, 413, 422, 451]));
});
