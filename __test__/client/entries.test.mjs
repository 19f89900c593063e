// entries
import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { loseReply, pass, status } from '../support/faults.mjs';
import { all, onBothTransports, range, serverTest } from '../support/harness.mjs';

const NOT_TEXT = Buffer.from([0xff, 0]);
const sorted = (items) => items.toSorted((a, b) => String(a).localeCompare(String(b)));

/** Stores a collection of each type under that type's name, and gives what `entries` is to give. */
async function fill(redis, count) {
  const names = range(count, (at) => `é${at}`);
  const expected = {
    hash: names.map((name) => [name, `"${name}"`]),
    zset: names.map((name, at) => [name, [-Infinity, Infinity][at] ?? at / 3]),
    set: names,
    list: names,
    stream: names.map((name, at) => [`1-${at + 1}`, ['a', name, 'a', '2']]),
  };
  await redis.run('HSET', 'hash', ...expected.hash.flat());
  await redis.run('ZADD', 'zset', ...expected.zset.flatMap(([name, score]) => [score, name]));
  await redis.run('SADD', 'set', ...names);
  await redis.run('RPUSH', 'list', ...names);
  await Promise.all(
    expected.stream.map(([id, words]) => redis.run('XADD', 'stream', id, ...words)),
  );
  return expected;
}

for (const profile of ['upstash', 'plain-lua', 'redis', 'srh']) {
  onBothTransports(
    `each type comes whole and in pages, while every third request fails (${profile})`,
    async ({ redis, gateway, transport }) => {
      const expected = await fill(redis, 1272);
      gateway.otherwise = () =>
        [pass, status(503), pass, pass, loseReply, pass][gateway.requests.length % 6];
      for (const [type, items] of Object.entries(expected)) {
        const found = await all(createClient({ transport }).entries(type));
        const order = ['list', 'stream'].includes(type) ? (list) => list : sorted;
        assert.deepEqual(order(found), order(items));
      }
      assert.ok(gateway.requests.length > 25);
    },
    { profile },
  );
}

serverTest(
  "worldmonitor's proxy gives a list, and refuses a hash by the command's name",
  async ({ redis }) => {
    const { list } = await fill(redis, 40);
    assert.deepEqual(await all(createClient().entries('list')), list);
    await assert.rejects(all(createClient().entries('hash')), /entries of hash .*allowed: HSCAN/);
  },
  { profile: 'proxy' },
);

serverTest('a missing key gives nothing, and a string is refused', async ({ redis }) => {
  const { entries } = createClient();
  await redis.run('SET', 'text', 1);
  assert.deepEqual(await all(entries('missing')), []);
  await assert.rejects(all(entries('text')), {
    message: /^entries of text: the key holds a string/,
  });
  await assert.rejects(all(entries()), { name: 'TypeError', message: /^key must be a string/ });
});

serverTest('bytes need their option, and a score stays a number', async ({ redis }) => {
  const { entries } = createClient();
  await redis.run('ZADD', 'z', 1.5, NOT_TEXT);
  await redis.run('XADD', 'x', '1-1', NOT_TEXT, 'OK');
  await assert.rejects(all(entries('z')), /entries of z .*\{ bytes: true \}/);
  assert.deepEqual(await all(entries('z', { bytes: true })), [[NOT_TEXT, 1.5]]);
  assert.deepEqual(await all(entries('x', { bytes: true })), [
    ['1-1', [NOT_TEXT, Buffer.from('OK')]],
  ]);
});

serverTest(
  'a page shrinks to what one reply can hold',
  async ({ redis }) => {
    const elements = range(40, (at) => String(at).padEnd(20_000));
    await redis.run('RPUSH', 'list', ...elements);
    assert.deepEqual(await all(createClient().entries('list')), elements);
    await redis.run('LPUSH', 'list', 'x'.repeat(60_000));
    await assert.rejects(all(createClient().entries('list')), /entries of list .*max request size/);
  },
  { profile: 'upstash', maxBytes: 50_000 },
);

serverTest(
  'it sees an earlier write, and reads no further than its reader',
  async ({ gateway }) => {
    const client = createClient();
    gateway.script(status(503));
    const written = client.command(['RPUSH', 'list', ...range(3000)]);
    for await (const element of client.entries('list')) if (element === '10') break;
    await written;
    const names = gateway.requests.map(({ commands }) => commands[0][0]);
    assert.deepEqual(names.slice(2), ['TYPE', 'LRANGE']);
  },
);
