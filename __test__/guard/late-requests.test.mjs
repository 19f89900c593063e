// Under the guard, a request that was abandoned does nothing once a later write has run.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { gate, late, status } from '../support/faults.mjs';
import { commandOn, dataKeys, guardedTest, range, rejectionOf } from '../support/harness.mjs';

const write = (key, data, options) => lib.writeExtraKey(key, data, 60, null, options);

guardedTest(
  'a request that was given up changes nothing after a later write',
  async ({ redis, gateway }) => {
    const aborting = (fault) => {
      const controller = new AbortController();
      void fault.arrived.then(() => controller.abort());
      return { signal: controller.signal };
    };
    for (const [name, fault, optionsFor] of [
      ['timed out, then retried', late(), () => ({ timeoutMs: 300 })],
      ['504, then retried', late(status(504)), () => ({})],
      ['failed for good', late(status(504)), () => ({ retries: 0 })],
      ['deadline', late(), () => ({ deadlineMs: 300 })],
      ['aborted', late(), aborting],
      ['lost to its hedge', late(), () => ({ hedgeAfterMs: 50, timeoutMs: 1e9 })],
    ]) {
      gateway.script(fault);
      await write('k', 'old', optionsFor(fault)).catch(() => {});
      await write('k', 'new');
      await fault.land();
      assert.equal(await redis.run('GET', 'k'), '"new"', name);
    }
  },
);

guardedTest(
  'a released lock and a deleted key stay gone, and a TTL stays long',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'kept', 1);
    const faults = range(3, () => late(status(504)));
    gateway.script(...faults);
    lib.configure({ retries: 0 });
    await rejectionOf(lib.acquireLock('d', 'run', 60_000));
    await rejectionOf(lib.atomicPublish('k', 1, null, 60, { staging: false }));
    await lib.extendExistingTtl('kept', 5);
    await lib.releaseLock('d', 'run');
    for (const fault of faults) await fault.land();
    assert.deepEqual([await dataKeys(redis), await redis.run('TTL', 'kept')], [['kept'], -1]);
  },
);

guardedTest(
  'a request that is still awaited is not cancelled by a later one',
  async ({ redis, gateway }) => {
    const slow = gate();
    gateway.script(slow);
    const pending = commandOn(gateway)('INCR n');
    await slow.arrived;
    await write('other', 1);
    slow.release();
    assert.deepEqual(
      [await pending, gateway.requests.length, await redis.run('GET', 'n')],
      [{ result: 1 }, 2, '1'],
    );
  },
);

guardedTest(
  'an aborted call in a joined request is cancelled, and its neighbour runs once',
  async ({ redis, gateway }) => {
    lib.configure({ autoPipeline: true, retries: 0 });
    const [held, controller] = [gate(), new AbortController()];
    gateway.script(held);
    const [aborted, neighbour] = [
      rejectionOf(write('k', 'old', { signal: controller.signal })),
      commandOn(gateway)('INCR n'),
    ];
    await held.arrived;
    controller.abort();
    await aborted;
    await write('k', 'new');
    held.release();
    assert.deepEqual(await neighbour, { result: 1 });
    assert.deepEqual(await redis.run('MGET', 'k', 'n'), ['"new"', '1']);
  },
);

guardedTest(
  'every write is hedged, and nothing waits for the slower copy',
  async ({ redis, gateway }) => {
    lib.configure({ hedgeAfterMs: 50, timeoutMs: 1e9, staging: false });
    const slower = [];
    for (const [call, expected] of [
      [() => lib.acquireLock('d', 'run', 60_000), true],
      [async () => (await lib.atomicPublish('k', [1])).recordCount, 1],
      [() => lib.extendExistingTtl('k'), true],
      [() => commandOn(gateway)('INCR n'), { result: 1 }],
      [() => commandOn(gateway)('DEL k'), { result: 1 }],
      [() => lib.releaseLock('d', 'run'), undefined],
    ]) {
      gateway.script(slower[slower.push(late()) - 1]);
      assert.deepEqual(await call(), expected);
    }
    for (const fault of slower) await fault.land();
    assert.deepEqual([await dataKeys(redis), await redis.run('GET', 'n')], [['n'], '1']);
  },
);
