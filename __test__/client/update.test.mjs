import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { setTimeout as sleep } from 'node:timers/promises';
import { delay, loseReply, pass, status } from '../support/faults.mjs';
import {
  isGuarded,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';
import { seededRandom } from '../../lib/testing/random.js';

serverTest(
  'four processes lose and double no update while replies are lost',
  async ({ redis, gateway }) => {
    const random = seededRandom(7);
    gateway.otherwise = () => (random.below(4) === 0 ? loseReply : pass);
    const job = (name) => `import { createClient } from 'seed-redis-native';
      const { update } = createClient({ retries: 20, exactlyOnce: ${['false', 'true', "'auto'", 'undefined'][name]} });
      for (let at = 0; at < 25; at += 1) await update('list', (list) => [...(list ?? []), ${name * 25} + at]);`;
    await Promise.all(range(4, (name) => outputOf(job(name))));
    const list = JSON.parse(await redis.run('GET', 'list'));
    assert.deepEqual(
      list.toSorted((a, b) => a - b),
      range(100),
    );
  },
  { profile: 'upstash' },
);

onBothTransports(
  'update tries again after a change, and keeps the TTL',
  async ({ redis, transport }) => {
    await redis.run('SET', 'k', '1', 'EX', 900);
    const seen = [];
    const value = await createClient({ transport }).update('k', async (old) => {
      if (seen.push(old) === 1) await redis.run('SET', 'k', '10', 'KEEPTTL');
      return old + 1;
    });
    assert.deepEqual([value, seen, await redis.run('GET', 'k')], [11, [1, 10], '11']);
    assert.ok((await redis.run('TTL', 'k')) > 800);
  },
);

serverTest(
  "a process's updates of one key take turns",
  async ({ gateway }) => {
    const client = createClient({ values: 'upstash' });
    const set = client.set('k', 'a');
    const values = await Promise.all(range(100, () => client.update('k', (old) => `${old}a`)));
    assert.deepEqual([await set, values], [undefined, range(100, (at) => 'a'.repeat(at + 2))]);
    assert.equal(gateway.requests.length, 201);
    assert.match(gateway.requests[2].commands[0][1], /^#!lua flags=allow-key-locking/);
  },
  { profile: 'upstash' },
);

serverTest('update gives up within its bound', async ({ redis }) => {
  const { update } = createClient();
  const interfere = () => redis.run('INCR', 'k');
  await assert.rejects(update('k', interfere, { deadlineMs: 200 }), { name: 'TimeoutError' });
  await assert.rejects(update('k', interfere), { message: /^update gave up.* k /, attempts: 64 });
});

serverTest(
  'a failed update stores nothing, or says that it may have',
  async ({ redis, gateway }) => {
    const [{ update }, mine] = [createClient(), new Error('mine')];
    await redis.run('MSET', 'k', '1', 'text', 'plain', 'bytes', Buffer.from('"\xff"', 'latin1'));
    assert.equal(await rejectionOf(update('k', () => Promise.reject(mine))), mine);
    await assert.rejects(
      update('k', () => {}),
      { name: 'TypeError', message: /^fn's result must/ },
    );
    await assert.rejects(update('k', 2), { name: 'TypeError', message: /^fn must be a function/ });
    await assert.rejects(update('text', String), { name: 'SyntaxError' });
    await assert.rejects(update('bytes', String), /the value at bytes: it is not UTF-8/);
    gateway.otherwise = () => status(503);
    assert.equal((await rejectionOf(update('k', String))).mayHaveRun, undefined);
    assert.equal(await redis.run('GET', 'k'), '1');
    gateway.otherwise = (request) => (isGuarded(request) ? loseReply : pass);
    await assert.rejects(
      update('k', (old) => old + 1),
      { mayHaveRun: true, nonRetryable: true },
    );
    assert.equal(await redis.run('GET', 'k'), '2');
  },
);

serverTest('update with a lost lock stores nothing', async ({ redis }) => {
  const client = createClient({ logger: false });
  await client.withLock('d', async (lock) => {
    const loseLock = () => redis.run('DEL', 'seed-lock:d');
    await assert.rejects(client.update('k', loseLock, { lock }), { name: 'LockLostError' });
  });
  assert.equal(await redis.run('EXISTS', 'k'), 0);
});

for (const autoPipeline of [true, false]) {
  onBothTransports(
    `update keeps its place among the calls on its key (autoPipeline: ${autoPipeline})`,
    async ({ redis, gateway, transport }) => {
      const client = createClient({ transport, autoPipeline });
      gateway.script(status(503));
      const [, first, , second] = await Promise.all([
        client.set('k', 1),
        client.update('k', (old) => sleep(20, old + 1)),
        client.set('k', 100),
        client.update('k', (old) => old + 1),
        client.setMany([{ key: 'k', value: 7 }]),
      ]);
      assert.deepEqual([first, second, await redis.run('GET', 'k')], [2, 101, '7']);
    },
  );
}

serverTest('a call that waits for a slow update does not time out', async () => {
  const client = createClient({ timeoutMs: 300, retries: 0 });
  const results = await Promise.all([client.update('k', () => sleep(900, 5)), client.get('k')]);
  assert.deepEqual(results, [5, 5]);
});

serverTest("an update's function may use its own key, and keys that wait for it", async () => {
  const [client, other] = [createClient(), createClient()];
  await client.set('k', 1);
  const manyKeys = ['k', ...range(1500, String)];
  const updated = client.update('k', async (old) => {
    await sleep(10);
    await other.set('b', 'inner');
    const [own, [fromMany]] = await Promise.all([client.get('k'), other.getMany(manyKeys)]);
    return old + own + fromMany;
  });
  const entries = [
    { key: 'k', value: 9 },
    { key: 'b', value: 'outer' },
  ];
  const [value, [seen]] = await Promise.all([
    updated,
    client.getMany(manyKeys),
    client.setMany(entries),
  ]);
  assert.deepEqual([value, seen, await client.getMany(['k', 'b'])], [3, 3, [9, 'outer']]);
});

serverTest("an update's function sees the writes from before the update", async ({ gateway }) => {
  const client = createClient();
  gateway.script(delay(200));
  const written = client.set('rate', 3);
  await sleep(20);
  assert.equal(await client.update('k', () => client.get('rate')), 3);
  await written;
});

serverTest("two updates whose functions update each other's keys settle", async () => {
  const client = createClient();
  const cross = (own, other) =>
    client.update(
      own,
      async (old) => (await client.update(other, (count) => count ?? 0), (old ?? 0) + 1),
    );
  assert.deepEqual(await Promise.all([cross('a', 'b'), cross('b', 'a')]), [1, 1]);
  const count = (old) => (old ?? 0) + 1;
  const rival = (own, other) =>
    client.update(own, async (old) => (await client.update(other, count), count(old)));
  for (const { status: outcome, reason } of await Promise.allSettled([
    rival('a', 'b'),
    rival('b', 'a'),
  ])) {
    assert.ok(outcome === 'fulfilled' || reason.message.startsWith('update gave up'));
  }
});

serverTest('a call that outlives the function has its usual place again', async () => {
  const client = createClient();
  let release;
  const released = new Promise((resolve) => (release = resolve));
  let later;
  await client.update('a', () => ((later = released.then(() => client.get('k'))), 1));
  await client.update('k', () => (release(), sleep(50, 'new')));
  assert.equal(await later, 'new');
});

serverTest(
  'a value that set could store can be updated',
  async ({ redis }) => {
    const client = createClient();
    await client.set('k', 'x'.repeat(7e6));
    await client.update('k', (text) => `${text}y`);
    assert.equal(await redis.run('STRLEN', 'k'), 7e6 + 3);
  },
  { profile: 'plain-lua' },
);
