// Logs and the diagnostics channel.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as lib from 'seed-redis-native';
import { gate, reset, stall, status } from '../support/faults.mjs';
import { onBothTransports, serverTest } from '../support/harness.mjs';

function listen(t, onAttempt) {
  subscribe('seed-redis:attempt', onAttempt);
  t.after(() => unsubscribe('seed-redis:attempt', onAttempt));
}

serverTest(
  'console is the default logger, looked up at each use, and false is silence',
  async ({ t }) => {
    lib.configure({ logger: undefined });
    const writing = lib.writeExtraKey('k', 1, 60);
    const { mock } = t.mock.method(console, 'log', () => {});
    await writing;
    lib.configure({ logger: false });
    await lib.writeExtraKey('other', 1, 60);
    assert.deepEqual(
      mock.calls.map((call) => call.arguments),
      [['  Extra key k: written']],
    );
  },
);

serverTest("a call's log is written before it settles", async ({ logs }) => {
  const write = async (key) => {
    await lib.writeExtraKey(key, 1, 60);
    assert.ok(logs.includes(`log:  Extra key ${key}: written`));
  };
  await Promise.all(Array.from({ length: 500 }, (_, at) => write(`k${at}`)));
});

onBothTransports("callbacks run in their caller's context", async ({ t }) => {
  const [storage, seen] = [new AsyncLocalStorage(), []];
  const note = () => seen.push(storage.getStore());
  lib.configure({ logger: { log: note, warn: note, error: note } });
  listen(t, note);
  const write = (key) =>
    storage.run(key, () => lib.writeExtraKeys([{ key, data: 1, ttl: 60 }], { onProgress: note }));
  await Promise.all([write('a'), write('b')]);
  assert.deepEqual(seen.toSorted(), [...'aaabbb']);
});

onBothTransports(
  'each attempt is published, with no value and no token',
  async ({ t, gateway }) => {
    const attempts = [];
    listen(t, (attempt) => attempts.push(attempt));
    gateway.script(status(503, 'private-value'), reset, status(200, '<html>'), stall);
    await lib.writeExtraKey('k', 'private-value', 60, null, { retries: 4, timeoutMs: 400 });

    assert.deepEqual(
      attempts.map(({ outcome }) => outcome),
      ['http', 'network', 'reply', 'timeout', 'ok'],
    );
    const { durationMs, ...last } = attempts.at(-1);
    assert.ok(durationMs > 0);
    assert.deepEqual(last, {
      label: 'Extra key k',
      url: gateway.url,
      attempt: 5,
      hedge: false,
      commands: 1,
      billedCommands: 1,
      requestBytes: gateway.requests[0].bytes,
      responseBytes: '{"result":"OK"}'.length,
      outcome: 'ok',
      httpStatus: 200,
    });
    assert.doesNotMatch(JSON.stringify(attempts), /s3cret|private-value/);
  },
);

serverTest('both copies of a hedged write are published', async ({ t, gateway }) => {
  const [slower, hedges] = [gate(), []];
  const both = new Promise((resolve) =>
    listen(t, ({ hedge }) => hedges.push(hedge) === 2 && resolve()),
  );
  gateway.script(slower);
  await lib.writeExtraKey('k', 1, 60, null, { exactlyOnce: true, hedgeAfterMs: 200 });
  slower.release();
  await both;
  assert.deepEqual(hedges, [true, false]);
});
