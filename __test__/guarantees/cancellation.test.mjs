// Deadlines and signals over real sockets. Their exact timing is tested in src/client/tests.rs.
import assert from 'node:assert/strict';
import { getEventListeners, once } from 'node:events';
import * as lib from 'seed-redis-native';
import { gate, stall, status } from '../support/faults.mjs';
import { onBothTransports, outputOf, rejectionOf, serverTest } from '../support/harness.mjs';

const NEVER = 1e9;
const never = () => new Promise(() => {});

const rejecting = (gateway, options) => [
  lib.redisCommand(gateway.url, gateway.token, ['GET', 'k'], options),
  lib.redisPipeline([['GET', 'k']], options),
  lib.writeExtraKey('a', 1, 60, null, options),
  lib.writeExtraKeys([{ key: 'b', data: 1, ttl: 60 }], options),
  lib.atomicPublish('c', 1, null, 60, options),
  lib.atomicPublish('d', 1, null, 60, { ...options, beforePublish: never }),
  lib.acquireLock('d', 'run', 1000, options),
  lib.readCanonicalValue('k', options),
  lib.readSeedSnapshot('k', { ...options, strict: true }),
];
const neverRejecting = (options) => [
  lib.extendExistingTtl('k', 60, options),
  lib.releaseLock('d', 'run', options),
  lib.readExistingSeedMeta('d', 'r', options),
  lib.readCanonicalEnvelopeMeta('k', options),
  lib.readSeedSnapshot('k', options),
];
const FAILURE_VALUES = [false, undefined, null, null, null];

onBothTransports('the deadline cuts every helper', async ({ gateway }) => {
  gateway.otherwise = () => stall;
  const options = { deadlineMs: 100, timeoutMs: NEVER };
  for (const error of await Promise.all(rejecting(gateway, options).map(rejectionOf)))
    assert.equal(error.name, 'TimeoutError');
  assert.deepEqual(await Promise.all(neverRejecting(options)), FAILURE_VALUES);
});

onBothTransports(
  "a wait that would not fit gives the last attempt's error",
  async ({ gateway, logs }) => {
    gateway.script(status(503));
    const write = lib.writeExtraKey('k', 1, 60, null, { deadlineMs: 60_000, baseDelayMs: 70_000 });
    await assert.rejects(write, { httpStatus: 503, attempts: 1 });
    assert.deepEqual(logs, []);
  },
);

for (const when of ['before', 'during']) {
  onBothTransports(
    `a signal aborted ${when} the call gives its reason, untouched`,
    async ({ gateway }) => {
      const held = gate();
      gateway.otherwise = () => held;
      const [controller, reason] = [
        new AbortController(),
        new DOMException('too slow', 'TimeoutError'),
      ];
      if (when === 'before') controller.abort(reason);
      const options = { signal: controller.signal, timeoutMs: NEVER };
      const errors = [
        ...rejecting(gateway, options),
        lib.acquireLockSafely('d', 'run', 1000, options),
      ].map(rejectionOf);
      const values = neverRejecting(options);
      if (when === 'during') await held.arrived;
      controller.abort(reason);

      for (const error of await Promise.all(errors)) assert.equal(error, reason);
      assert.deepEqual(await Promise.all(values), FAILURE_VALUES);
      assert.deepEqual(Object.keys(reason), []);
      assert.equal(gateway.requests.length === 0, when === 'before');
    },
  );
}

onBothTransports('a signal ends a backoff, and hangs up on a request', async ({ gateway }) => {
  delete process.env.WM_SEED_RETRY_DELAY_MS;
  const inBackoff = new AbortController();
  lib.configure({
    logger: { ...console, warn: () => setImmediate(() => inBackoff.abort('stop')) },
  });
  gateway.script(status(503));
  assert.equal(
    await rejectionOf(
      lib.writeExtraKey('k', 1, 60, null, { signal: inBackoff.signal, baseDelayMs: NEVER }),
    ),
    'stop',
  );

  const inFlight = new AbortController();
  let hungUp;
  gateway.script(({ response }) => {
    hungUp = once(response, 'close');
    inFlight.abort('stop');
  });
  assert.equal(
    await rejectionOf(
      lib.writeExtraKey('k', 1, 60, null, { signal: inFlight.signal, timeoutMs: NEVER }),
    ),
    'stop',
  );
  await hungUp;
});

serverTest('calls that share a signal add one listener, and leave none', async () => {
  const { signal } = new AbortController();
  const writes = Array.from({ length: 50 }, (_, at) =>
    lib.writeExtraKey(`k${at}`, 1, 60, null, { signal }),
  );
  assert.equal(getEventListeners(signal, 'abort').length, 1);
  await Promise.all(writes);
  assert.deepEqual([getEventListeners(signal, 'abort'), signal.onabort], [[], null]);
});

serverTest(
  "a call that waits on the caller's code still rejects before the process ends",
  async () => {
    const stdout = await outputOf(`
    import { atomicPublish, createClient } from 'seed-redis-native';
    const never = () => new Promise(() => {});
    function aborting() {
      const controller = new AbortController();
      setTimeout(() => controller.abort(), 50);
      return { signal: controller.signal };
    }
    for (const limit of [aborting, () => ({ deadlineMs: 50 })]) {
      const show = ({ name }) => console.log(name);
      await atomicPublish('k', 1, null, 60, { ...limit(), beforePublish: never }).catch(show);
      await createClient().setMany({ [Symbol.asyncIterator]: () => ({ next: never }) }, limit()).catch(show);
    }`);
    assert.equal(stdout, 'AbortError\nAbortError\nTimeoutError\nTimeoutError\n');
  },
);
