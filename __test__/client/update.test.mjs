import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { loseReply, pass, status } from '../support/faults.mjs';
import {
  isGuarded,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';
import { seededRandom } from '../support/random.mjs';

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
