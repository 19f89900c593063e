import assert from 'node:assert/strict';
import { writeExtraKey, writeExtraKeys } from 'seed-redis-native';
import { gate, pass, status } from '../support/faults.mjs';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

const entry = (key, data = 1) => ({ key, data, ttl: 60 });
const keysSent = ({ requests }) =>
  requests.map(({ commands }) => commands.map(([, key]) => key).join());

/** Runs the request, but answers for `key` with an error. */
const refuse =
  (key) =>
  async ({ request, run, send }) => {
    const [code, entries] = await run();
    send(
      code,
      JSON.parse(entries).map((each, at) =>
        request.commands[at][1] === key ? { error: `OOM ${key}` } : each,
      ),
    );
  };

onBothTransports(
  'many keys take few requests, and report their progress',
  async ({ redis, gateway }) => {
    const progress = [];
    await writeExtraKeys(
      Array.from({ length: 2560 }, (_, at) => entry(`k${at}`, at)),
      { onProgress: (step) => progress.push(step) },
    );
    assert.deepEqual(
      [await redis.run('DBSIZE'), await redis.run('GET', 'k2559'), gateway.requests.length],
      [2560, '2559', 3],
    );
    assert.deepEqual([progress.length, progress.at(-1)], [3, { done: 2560, total: 2560 }]);
  },
);

serverTest('an entry sends the very command that writeExtraKey sends', async ({ gateway }) => {
  for (const key of ['k', 'seed-meta:k']) {
    const [data, ttl, envelopeMeta] = [{ at: new Date(0) }, '60', { fetchedAt: 1, other: 2 }];
    await writeExtraKey(key, data, ttl, envelopeMeta);
    await writeExtraKeys([{ key, data, ttl, envelopeMeta }]);
    assert.deepEqual(gateway.requests.at(-1).commands, gateway.requests.at(-2).commands);
  }
});

serverTest('for a repeated key the last entry wins', async ({ redis, gateway }) => {
  await writeExtraKeys([]);
  await writeExtraKeys([entry('a', 1), entry('b'), entry('a', 2)]);
  assert.deepEqual([keysSent(gateway), await redis.run('GET', 'a')], [['b,a'], '2']);
});

onBothTransports('only the keys that failed are retried', async ({ gateway }) => {
  gateway.script(refuse('b'), status(503));
  await writeExtraKeys([entry('a'), entry('b'), entry('c')]);
  assert.deepEqual(keysSent(gateway), ['a,b,c', 'b', 'b']);
});

onBothTransports('a failure tells the fate of every key', async ({ gateway }) => {
  const faults = { b: refuse('b'), c: status(413) };
  gateway.otherwise = ({ commands }) => faults[commands[0][1]] ?? pass;
  const error = await rejectionOf(
    writeExtraKeys(
      ['a', 'b', 'c', 'd'].map((key) => entry(key)),
      { maxBytes: 1 },
    ),
  );
  assert.deepEqual(error.writtenKeys, ['a', 'd']);
  assert.deepEqual(
    error.failures.map(({ key, error: { message, attempts } }) => [key, message, attempts]),
    [
      ['b', 'Extra key b rejected by Upstash: OOM b', 3],
      ['c', 'Extra keys failed: HTTP 413', 1],
    ],
  );
});

serverTest(
  'after onProgress throws, requests in flight finish and no more start',
  async ({ redis, gateway }) => {
    const [slow, exception] = [gate(), new Error('stop')];
    gateway.otherwise = ({ commands: [[, key]] }) => (key === 'a' ? pass : slow);
    const onProgress = () => {
      setImmediate(slow.release);
      throw exception;
    };
    const entries = [...'abcdef'].map((key) => entry(key));
    assert.equal(
      await rejectionOf(writeExtraKeys(entries, { maxBytes: 1, onProgress })),
      exception,
    );
    assert.deepEqual(exception.writtenKeys, [...'abcd']);
    assert.deepEqual(
      exception.failures.map(({ key }) => key),
      [...'ef'],
    );
    assert.equal(await redis.run('DBSIZE'), 4);
    assert.doesNotThrow(() => JSON.stringify(exception));
  },
);
