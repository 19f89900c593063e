// Calls on one key take effect in the order of the calls.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { delay, gate, status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

const KEY = 'seed-meta:d:r';
const writers = {
  writeExtraKey: (recordCount) => lib.writeExtraKey(KEY, { recordCount }, 60),
  writeExtraKeys: (recordCount) =>
    lib.writeExtraKeys([{ key: KEY, data: { recordCount }, ttl: 60 }]),
  atomicPublish: (recordCount) => lib.atomicPublish(KEY, { recordCount }),
  writeSeedMeta: (recordCount) => lib.writeSeedMeta('d:r', recordCount),
  writeExtraKeyWithMeta: (recordCount) => lib.writeExtraKeyWithMeta('d:r', 1, 60, recordCount),
  writeFreshnessMetadata: (recordCount) => lib.writeFreshnessMetadata('d', 'r', recordCount),
};

onBothTransports(
  'a retried write never replaces a later one, whichever helpers make them',
  async ({ redis, gateway }) => {
    process.env.WM_SEED_RETRY_DELAY_MS = '20';
    for (const [earlierName, earlier] of Object.entries(writers)) {
      for (const [laterName, later] of Object.entries(writers)) {
        gateway.script(status(503));
        await Promise.all([earlier(1), later(2)]);
        assert.equal(
          JSON.parse(await redis.run('GET', KEY)).recordCount,
          2,
          `${earlierName}, then ${laterName}`,
        );
      }
    }
  },
);

onBothTransports(
  'a stalled write holds up no other key or database, and no clean-up',
  async ({ t, redis, gateway }) => {
    const other = await startGateway(redis);
    t.after(() => other.stop());
    const held = gate();
    gateway.script(held);
    const stalled = lib.writeExtraKey('seed-lock:d', 'stalled', 60, null, { timeoutMs: 1e9 });
    await held.arrived;

    await lib.writeExtraKey('other', 1, 60);
    await lib.writeExtraKey('seed-lock:d', 1, 60, null, { url: other.url, token: other.token });
    assert.equal(await lib.extendExistingTtl('seed-lock:d'), true);
    await lib.releaseLock('d', 1);
    assert.equal(await lib.acquireLock('d', 'run', 1000), true);
    held.release();
    await stalled;
  },
);

onBothTransports(
  'a write that leaves the queue sends nothing, and lets nobody overtake',
  async ({ gateway }) => {
    const held = gate();
    gateway.script(held);
    const controller = new AbortController();
    const write = (data, options) => lib.writeExtraKey('k', data, 60, null, options);
    const [first, aborted, late, last] = [
      write(1),
      write(2, { signal: controller.signal }),
      write(3, { deadlineMs: 100 }),
      write(4),
    ];
    controller.abort('stop');
    assert.equal(await rejectionOf(aborted), 'stop');
    await assert.rejects(late, { name: 'TimeoutError', attempts: 0 });
    await held.arrived;
    assert.equal(gateway.requests.length, 1);
    held.release();
    await Promise.all([first, last]);
    assert.deepEqual(
      gateway.requests.map(({ commands }) => commands[0][2]),
      ['1', '4'],
    );
  },
);

serverTest('batches that cross each other do not deadlock', async ({ redis }) => {
  const keys = [...'abcdefghij'];
  const batch = (data) =>
    (data % 2 ? keys : keys.toReversed()).map((key) => ({ key, data, ttl: 60 }));
  await Promise.all(
    Array.from({ length: 30 }, (_, data) => lib.writeExtraKeys(batch(data), { maxBytes: 1 })),
  );
  assert.deepEqual(
    await redis.run('MGET', ...keys),
    keys.map(() => '29'),
  );
});

serverTest('a key may be its own meta key', async ({ redis }) => {
  await lib.writeExtraKeyWithMeta('k', 1, 60, 7, 'k');
  assert.equal(JSON.parse(await redis.run('GET', 'k')).recordCount, 7);
});

serverTest(
  'an abort sends none of the queued writes that share its signal',
  async ({ gateway }) => {
    for (let round = 1; round <= 30; round += 1) {
      const [first, controller] = [gate(), new AbortController()];
      gateway.script(first);
      const options = { signal: controller.signal };
      const writes = Array.from({ length: 250 }, () =>
        lib.writeExtraKey('k', 1, 60, null, options),
      );
      await first.arrived;
      controller.abort();
      await Promise.allSettled(writes);
      await lib.writeExtraKey('k', 2, 60);
      assert.equal(gateway.requests.length, 2 * round);
    }
  },
);

serverTest(
  'keys of a batch that wait for their turn hold up no others',
  async ({ redis, gateway }) => {
    const entries = [...'abcdef'].map((key) => ({ key, data: 1, ttl: 60 }));
    const earlier = gate();
    gateway.script(earlier);
    const pending = [lib.writeExtraKeys(entries.slice(0, 5))];
    await earlier.arrived;
    pending.push(lib.writeExtraKeys(entries, { maxBytes: 1 }));
    await lib.writeExtraKey('f', 2, 60, null, { deadlineMs: 5000 });
    earlier.release();
    await Promise.all(pending);
    assert.equal(await redis.run('GET', 'f'), '2');
  },
);

onBothTransports(
  "a client's reads and writes of a key keep their order",
  async ({ redis, gateway }) => {
    const client = lib.createClient();
    const send = (line) => () => client.command(line.split(' ')).then(({ result }) => result);
    for (const [first, second, expected] of [
      [send('LRANGE q 0 -1'), send('DEL q'), [['item'], 1]],
      [send('HSET h f new'), send('HGET h f'), [0, 'new']],
      [() => client.get('k'), () => client.set('k', 2), [1, undefined]],
      [() => client.set('k', 2), () => client.get('k'), [undefined, 2]],
      [() => client.getMany(['k']), () => client.deleteMany(['k']), [[1], 1]],
      [() => client.setMany([{ key: 'k', value: 2 }]), () => client.getMany(['k']), [1, [2]]],
      [() => client.getBytes('k').then(String), send('DEL k'), ['1', 1]],
      [() => client.pipeline([['GET', 'k']]), send('INCR k'), [[{ result: '1' }], 2]],
    ]) {
      for (const fault of [delay(30), status(429)]) {
        await redis.run('FLUSHALL');
        await redis.run('RPUSH', 'q', 'item');
        await redis.run('HSET', 'h', 'f', 'old');
        await redis.run('SET', 'k', 1);
        gateway.script(fault);
        assert.deepEqual(await Promise.all([first(), second()]), expected);
      }
    }
  },
);

onBothTransports(
  'reads wait for no read, and without autoPipeline for no write',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'k', 1);
    const [client, plain] = [lib.createClient(), lib.createClient({ autoPipeline: false })];
    for (const [stalled, other, expected] of [
      [() => client.get('k'), () => client.get('k'), 1],
      [() => plain.set('k', 1), () => plain.get('k'), 1],
      [() => plain.get('k'), () => plain.set('k', 1), undefined],
      [
        () => client.command(['BLPOP', 'q', 1]),
        () => client.command(['RPUSH', 'q', 1]),
        { result: 1 },
      ],
    ]) {
      const held = gate();
      gateway.script(held);
      const first = stalled();
      await held.arrived;
      assert.deepEqual(await other(), expected);
      held.release();
      await first;
    }
  },
);
