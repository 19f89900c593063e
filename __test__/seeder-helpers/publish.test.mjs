import assert from 'node:assert/strict';
import { atomicPublish, configure, writeExtraKey } from 'seed-redis-native';
import { loseReply, pass, reset, stall, status, tearBody } from '../support/faults.mjs';
import { namesSent, onBothTransports, serverTest } from '../support/harness.mjs';

onBothTransports(
  'a reader never sees a partial or missing value during faulty publishes',
  async ({ redis, gateway }) => {
    const versions = Array.from({ length: 20 }, (_, version) => Array(20_000).fill(version));
    const texts = versions.map((data) => JSON.stringify(data));
    await atomicPublish('k', versions[0]);
    const faults = [pass, reset, pass, pass, loseReply, status(503), pass, tearBody, pass];
    gateway.otherwise = () => faults[gateway.requests.length % faults.length];

    const seen = [];
    const finished = new AbortController();
    const reader = (async () => {
      while (!finished.signal.aborted) seen.push(texts.indexOf(await redis.run('GET', 'k')));
    })();
    for (const data of versions) await atomicPublish('k', data, null, 60, { retries: 9 });
    finished.abort();
    await reader;

    assert.ok(!seen.includes(-1) && new Set(seen).size > 10);
    assert.deepEqual(
      seen,
      seen.toSorted((a, b) => a - b),
    );
    assert.ok((await redis.run('GET', 'k')) === texts.at(-1));
  },
);

serverTest(
  'the hooks start inside the call, and may change the data and its meta',
  async ({ redis }) => {
    const [steps, envelopeMeta] = [[], { fetchedAt: 1 }];
    const publishing = atomicPublish('k', [1], () => steps.push('validate'), 60, {
      envelopeMeta,
      async beforePublish(data) {
        steps.push('beforePublish');
        await writeExtraKey('k', 'from the hook', 60);
        envelopeMeta.recordCount = data.push(2);
      },
    });
    assert.deepEqual(steps, ['validate', 'beforePublish']);
    assert.equal((await publishing).recordCount, 2);
    assert.equal(
      await redis.run('GET', 'k'),
      '{"_seed":{"fetchedAt":1,"recordCount":2},"data":[1,2]}',
    );
    assert.deepEqual(await redis.run('KEYS', '*'), ['k']);
  },
);

onBothTransports('staging: false sends one SET', async ({ redis, gateway }) => {
  gateway.script(status(503));
  await atomicPublish('k', [1], null, 60, { staging: false });
  assert.deepEqual(
    gateway.requests.map(({ commands }) => commands[0][1]),
    ['k', 'k'],
  );
  assert.equal(await redis.run('GET', 'k'), '[1]');
});

serverTest(
  'a deadline that falls in the clean-up does not undo the success',
  async ({ gateway }) => {
    gateway.script(pass, pass, stall);
    assert.deepEqual(await atomicPublish('k', 1, null, 60, { deadlineMs: 1000 }), {
      payloadBytes: 1,
      recordCount: null,
    });
    assert.deepEqual(namesSent(gateway), ['SET', 'SET', 'DEL']);
  },
);

serverTest('the limit is 5 MiB of UTF-8', async () => {
  const ofBytes = (bytes) => 'é'.repeat((bytes - 2) / 2);
  assert.equal((await atomicPublish('k', ofBytes(5 * 2 ** 20))).payloadBytes, 5 * 2 ** 20);
  await assert.rejects(atomicPublish('k', ofBytes(5.25 * 2 ** 20)), {
    message: 'Payload too large: 5.3MB > 5MB limit',
  });
});

serverTest("configure takes staging, and a call's own wins", async ({ gateway }) => {
  configure({ staging: false });
  await atomicPublish('k', 1);
  await atomicPublish('k', 1, null, 60, { staging: true });
  assert.deepEqual(namesSent(gateway), ['SET', 'SET', 'SET', 'DEL']);
});
