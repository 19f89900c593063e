import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

const write = (options) => lib.writeExtraKey('k', 1, 60, null, options);
const waitsIn = (logs) =>
  logs
    .splice(0)
    .flatMap((line) => line.match(/\d+(?=ms:)/g) ?? [])
    .map(Number);

serverTest(
  "configure merges, a call's option wins, and undefined restores the default",
  async ({ gateway, logs }) => {
    gateway.otherwise = () => status(503);
    const waitsOf = async (call) => (await rejectionOf(call)) && waitsIn(logs);
    lib.configure({ retries: 3 });
    lib.configure({ baseDelayMs: 10 });
    assert.deepEqual(await waitsOf(write({ retries: undefined })), [10, 20, 40]);
    assert.deepEqual(await waitsOf(write({ retries: 1 })), [10]);
    assert.deepEqual(await waitsOf(lib.writeFreshnessMetadata('d', 'r', 1)), [10, 20, 40]);
    const lockOptions = { maxRetries: 1, delayMs: 7, retries: 5, baseDelayMs: 9 };
    assert.deepEqual(await waitsOf(lib.acquireLockSafely('d', 'run', 1000, lockOptions)), [7]);
    lib.configure({ retries: undefined });
    assert.deepEqual(await waitsOf(write()), [10, 20]);
  },
);

serverTest('jitter only lengthens a wait', async ({ gateway, logs }) => {
  gateway.otherwise = () => status(503);
  for (let round = 0; round < 20; round += 1) await rejectionOf(write({ retries: 1, jitter: 0.5 }));
  const waits = waitsIn(logs);
  assert.ok(
    waits.every((wait) => wait >= 1000 && wait <= 1500) && new Set(waits).size > 1,
    `${waits}`,
  );
});

serverTest('a bad configure throws and changes nothing', async ({ gateway }) => {
  for (const bad of [
    { transport: 'http' },
    { transprt: 'fetch' },
    { retries: '2' },
    { retries: 1.5 },
    { baseDelayMs: -1 },
    { jitter: 2 },
    { timeoutMs: NaN },
    { deadlineMs: 0 },
    { hedgeAfterMs: null },
    { logger: {} },
    { signal: new AbortController().signal },
    { url: gateway.url },
    { token: 'alone' },
    { url: 'redis://localhost', token: 't' },
  ]) {
    const message = new RegExp(`^configure: .*${Object.keys(bad)[0]}`);
    assert.throws(() => lib.configure({ retries: 0, logger: false, ...bad }), {
      name: 'TypeError',
      message,
      nonRetryable: true,
    });
  }
  assert.throws(() => lib.configure('fetch'), /options must be an object/);
  gateway.script(status(503));
  await write();
});

serverTest(
  "a call's database wins over configure's, which wins over the environment's",
  async ({ t, redis, gateway }) => {
    const [configured, own] = [await startGateway(redis), await startGateway(redis)];
    t.after(() => [configured, own].forEach((each) => each.stop()));
    const pairOf = ({ url, token }) => ({ url, token });
    lib.configure(pairOf(configured));
    await write();
    await write(pairOf(own));
    await lib.redisCommand(own.url, own.token, ['PING'], pairOf(gateway));
    assert.deepEqual(
      [gateway, configured, own].map(({ requests }) => requests.length),
      [0, 1, 2],
    );
  },
);

onBothTransports(
  'each database gets back the last sync token that it gave',
  async ({ t, redis, gateway }) => {
    const other = await startGateway(redis);
    t.after(() => other.stop());
    const giving =
      (token) =>
      async ({ run, send }) =>
        send(...(await run()), { 'Upstash-Sync-Token': token });
    gateway.script(giving('one'), giving('two'), giving('not ascii: é'));
    await write();
    await write({ url: other.url, token: other.token });
    await lib.readCanonicalValue('k');
    await lib.redisCommand(`${gateway.url}/`, gateway.token, ['PING']);
    await write();
    const sent = ({ requests }) => requests.map(({ headers }) => headers['upstash-sync-token']);
    assert.deepEqual([sent(gateway), sent(other)], [[undefined, 'one', 'two', 'two'], [undefined]]);
  },
);

serverTest('a host name need not be ASCII', async ({ redis, gateway }) => {
  await lib
    .createClient({ url: `http://ｌｏｃａｌｈｏｓｔ:${gateway.port}`, token: gateway.token })
    .set('k', 1);
  assert.equal(await redis.run('GET', 'k'), '1');
});
