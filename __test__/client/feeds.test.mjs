// pipe, and what it shares with setMany
import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { delay, gate, loseReply, pass, status } from '../support/faults.mjs';
import {
  commands,
  dataKeys,
  namesSent,
  onBothTransports,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';

const entriesOf = (count, more) => range(count, (at) => ({ key: `k${at}`, value: at, ...more }));

serverTest('setMany of 5,000 keys with no TTL is five MSETs', async ({ redis }) => {
  const client = createClient({ exactlyOnce: false });
  assert.equal(await client.setMany(entriesOf(5000)), 5000);
  assert.deepEqual([client.stats().billedCommands, await redis.run('GET', 'k4999')], [5, '4999']);
  await client.setMany(entriesOf(5000), { exactlyOnce: 'auto' });
  assert.equal(client.stats().billedCommands, 5 + 5 * 5);
});

serverTest('a server without MSET is asked for it once', async ({ redis, gateway }) => {
  await redis.run('ACL', 'SETUSER', 'default', '-mset');
  const client = createClient({ retries: 0, exactlyOnce: false });
  assert.deepEqual([await client.setMany(entriesOf(2)), await redis.run('DBSIZE')], [2, 2]);
  await client.setMany(entriesOf(2));
  assert.deepEqual(namesSent(gateway), ['MSET', 'SET SET', 'SET SET']);
  assert.equal(
    await createClient({
      retries: 0,
      url: gateway.url.replace('127.0.0.1', 'localhost'),
      token: gateway.token,
    }).setMany(entriesOf(3)),
    3,
  );
});

serverTest('the last entry for a key wins, with or without a TTL', async ({ redis }) => {
  const entries = [...entriesOf(4), ...entriesOf(3, { value: 'b', ttl: 60 }), ...entriesOf(2)];
  assert.equal(await createClient().setMany(entries), 9);
  assert.deepEqual(await redis.run('MGET', 'k0', 'k1', 'k2', 'k3'), ['0', '1', '"b"', '3']);
  assert.deepEqual([await redis.run('TTL', 'k1'), await redis.run('TTL', 'k2')], [-1, 60]);
});

serverTest('resumeAt stays at 0 while the first request stalls', async ({ gateway }) => {
  const [first, progress] = [gate(), []];
  gateway.otherwise = ({ commands: [words] }) => (words.includes('k0') ? first : pass);
  const onProgress = (step) => {
    progress.push(step);
    if (step.done === 7000) first.release();
  };
  await createClient().setMany(entriesOf(8000), { onProgress });
  assert.deepEqual(progress.slice(-2), [
    { done: 7000, total: 8000, resumeAt: 0 },
    { done: 8000, total: 8000, resumeAt: 8000 },
  ]);
});

onBothTransports(
  'pipe keeps the order of each key, and runs once',
  async ({ redis, gateway, transport }) => {
    async function* pushes() {
      for (let at = 0; at < 6000; at += 1) yield ['RPUSH', `list${Math.floor(at / 2500)}`, at];
    }
    gateway.script(delay(50, loseReply), status(503), pass, pass, loseReply);
    assert.equal(await createClient({ transport, exactlyOnce: true }).pipe(pushes()), 6000);
    const lists = await Promise.all(range(3, (at) => redis.run('LRANGE', `list${at}`, 0, -1)));
    assert.deepEqual(lists.flat(), range(6000, String));
  },
);

serverTest('pipe holds a command with no key in its place', async ({ redis, gateway }) => {
  gateway.script(delay(100), delay(100));
  const lines = commands('SET a 1', 'FLUSHDB', 'SET b 1');
  await createClient().pipe(lines, { maxBytes: 1 });
  assert.deepEqual(await dataKeys(redis), ['b']);
});

serverTest('a failure of pipe says where to resume', async ({ redis, gateway }) => {
  const { pipe } = createClient({ exactlyOnce: false });
  const lines = commands('SET a x', 'INCR n', 'INCR a', 'SET a 2');
  const refused = await rejectionOf(pipe(lines, { maxBytes: 1 }));
  assert.match(refused.message, /^pipe: a command on a rejected .*not an integer/);
  assert.deepEqual([refused.resumeAt, refused.ranCount, await redis.run('GET', 'a')], [2, 2, 'x']);

  gateway.script(loseReply);
  const lost = await rejectionOf(pipe(commands('INCR n')));
  assert.deepEqual([lost.mayHaveRun, lost.resumeAt, await redis.run('GET', 'n')], [true, 0, '2']);
  gateway.script(loseReply);
  assert.equal(await pipe(commands('INCR n'), { idempotent: true }), 1);
});

serverTest(
  'items after resumeAt may be done, as the types and the manual say',
  async ({ redis, gateway }) => {
    gateway.otherwise = ({ commands: [words] }) =>
      words.includes('slow') ? delay(100, status(401)) : pass;
    const { resumeAt, ranCount } = await rejectionOf(
      createClient({ autoPipeline: false }).pipe(commands('XADD slow * n 1', 'XADD quick * n 2'), {
        maxBytes: 1,
      }),
    );
    assert.deepEqual([resumeAt, ranCount, await dataKeys(redis)], [0, 1, ['quick']]);
  },
);
