// createClient({ prefix })
import assert from 'node:assert/strict';
import { Redis } from '@upstash/redis';
import fc from 'fast-check';
import { createClient } from 'seed-redis-native';
import { contentsOf, startTarget } from '../support/data-sets.mjs';
import { late, loseReply, pass, reset, status } from '../support/faults.mjs';
import { all, serverTest } from '../support/harness.mjs';
import { seededRandom } from '../../lib/testing/random.js';

const BYTES = Buffer.from([0xff, 0]);
const allKeys = async (redis) => (await redis.run('KEYS', '*')).toSorted();

async function usePlainMethods(client) {
  await client.set('a', 1);
  await client.setMany([
    { key: 'b', value: 2 },
    { key: 'c', value: 3 },
  ]);
  await client.pipe([['RPUSH', 'list', 'a', 'b']]);
  await client.restore([{ key: 'restored', value: '4' }]);
  assert.deepEqual(
    await client.pipeline([
      ['INCR', 'a'],
      ['MGET', 'a', 'b'],
    ]),
    [{ result: 2 }, { result: ['2', '2'] }],
  );
  assert.deepEqual([await client.get('c'), await client.getMany(['b', 'restored'])], [3, [2, 4]]);
  assert.deepEqual(await all(client.entries('list')), ['a', 'b']);
  assert.equal(await new Redis(client.requester).incr('a'), 3);
  assert.equal(
    (await client.withLock('job', (lock) => client.set('c', 5, { lock }))).acquired,
    true,
  );
  assert.equal(await client.deleteMany(client.scan({ match: '[bc]' })), 2);
  assert.deepEqual((await all(client.scan())).toSorted(), ['a', 'list', 'restored']);
}

async function useScripts(client) {
  assert.equal(await client.update('a', (count) => count + 1), 4);
  const script = ['EVAL', "return { redis.call('GET', KEYS[1]), ARGV[1] }", 1, 'a', 'a'];
  assert.deepEqual((await client.command(script)).result, ['4', 'a']);
  await client.pipeline(
    [
      ['RENAME', 'a', 'b'],
      ['EXPIRE', 'b', 900],
    ],
    { atomic: true },
  );
  const rows = await all(client.dump());
  assert.deepEqual(rows.map(({ key }) => key).toSorted(), ['b', 'list', 'restored']);
}

async function useBytes(client) {
  await client.setBytes('bytes', BYTES, { ttl: 900 });
  await client.command(['HSET', 'hash', 'field', BYTES]);
  assert.deepEqual(await client.getBytes('bytes'), BYTES);
  assert.deepEqual(await all(client.entries('hash', { bytes: true })), [
    [Buffer.from('field'), BYTES],
  ]);
}

for (const [profile, uses] of Object.entries({
  upstash: [usePlainMethods, useScripts, useBytes],
  'plain-lua': [usePlainMethods, useScripts, useBytes],
  redis: [usePlainMethods, useScripts, useBytes],
  srh: [usePlainMethods, useScripts],
  proxy: [usePlainMethods],
})) {
  serverTest(
    `a token that may touch only its prefix can use every method (${profile})`,
    async ({ redis, gateway }) => {
      await redis.run('MSET', 'a', 'theirs', 'app2:a', 'theirs');
      await redis.run('ACL', 'SETUSER', 'default', 'resetkeys', '~app1:*');
      const warnings = [];
      const logger = { ...console, warn: (line) => warnings.push(line) };
      const client = createClient({ prefix: 'app1:', logger });
      if (profile !== 'proxy') {
        gateway.script(loseReply);
        assert.deepEqual(await client.command(['INCR', 'once']), { result: 1 });
        await client.command(['DEL', 'once']);
      }
      for (const use of uses) await use(client);
      if (profile !== 'proxy') assert.deepEqual(warnings, []);
      await redis.run('ACL', 'SETUSER', 'default', 'allkeys');
      const outside = (await allKeys(redis)).filter((key) => !key.startsWith('app1:'));
      assert.deepEqual(outside, ['a', 'app2:a']);
      assert.deepEqual(await redis.run('MGET', ...outside), ['theirs', 'theirs']);
    },
    { profile },
  );
}

serverTest('glob characters in a prefix are text', async ({ redis }) => {
  await redis.run('MSET', 'ab:k', 1, 'a:k', 1, '[a]*?\\:k', 1);
  const client = createClient({ prefix: '[a]*?\\:' });
  assert.deepEqual(await all(client.scan({ match: '?' })), ['k']);
  assert.equal(
    await createClient({ prefix: '*' }).deleteMany(createClient({ prefix: '*' }).scan()),
    0,
  );
});

serverTest(
  'two prefixes do not share a lock, and no scan gives their records',
  async ({ redis }) => {
    const [one, other] = ['one:', 'other:'].map((prefix) => createClient({ prefix }));
    const outer = await one.withLock('nightly', () => other.withLock('nightly', () => 'ran'));
    assert.equal(outer.value.value, 'ran');
    assert.match(String(await allKeys(redis)), /^one:seed-guard:.*,other:seed-guard:/);
    assert.deepEqual(await all(createClient().scan()), []);
  },
);

serverTest('a command that could reach past the prefix is refused by name', async ({ gateway }) => {
  const client = createClient({ prefix: 'app1:' });
  for (const line of [
    'FLUSHDB',
    'KEYS *',
    'scan 0',
    'DBSIZE',
    'RANDOMKEY',
    'NEW.COMMAND k',
    'BLPOP k 0',
    'XREAD STREAMS k 0',
    'SORT k GET other*',
    'PUBLISH channel text',
    'SELECT 1',
  ]) {
    const words = line.split(' ');
    const refusal = {
      name: 'TypeError',
      message: new RegExp(`refuses ${words[0].toUpperCase()}, since`),
    };
    await assert.rejects(client.command(words), refusal);
    await assert.rejects(client.pipeline([['SET', 'k', 1], words]), refusal);
    await assert.rejects(client.pipe([words]), refusal);
    await assert.rejects(client.requester.request({ body: words }), refusal);
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest('a prefix that is unset, empty or padded is refused', async () => {
  for (const prefix of [undefined, null, '', 'app1:\n', 1]) {
    assert.throws(() => createClient({ prefix }), { name: 'TypeError', message: /: prefix must/ });
  }
});

const anyKey = fc.constantFrom('a', 'b', 'one:a', 'two:a');
const CALLS = [
  (client, key, number) => client.set(key, number),
  (client, key) => client.get(key),
  (client, key) => client.command(['INCR', key]),
  (client, key) => client.update(key, (count) => 2 * count + 1),
  (client, key, number) =>
    client.pipeline(
      [
        ['RPUSH', `${key}s`, number],
        ['LPOP', 'as'],
      ],
      { atomic: number % 2 === 0 },
    ),
  (client, key, number) => client.setMany([key, 'b'].map((name) => ({ key: name, value: number }))),
  (client, key) => client.getMany([key, 'a']),
  (client, key) => client.deleteMany([key]),
  (client, key) => client.command(['COPY', key, 'c', 'REPLACE']),
  (client, key) => all(client.entries(`${key}s`)),
  async (client) => (await all(client.scan())).toSorted(),
  (client, key, number) => client.withLock('job', (lock) => client.set(key, number, { lock })),
];
const anyCalls = fc.array(fc.tuple(fc.constantFrom(...CALLS), anyKey, fc.nat(99)), {
  size: 'medium',
  minLength: 5,
});

serverTest(
  'two prefixed clients each see what they would see alone, under faults',
  async ({ t, redis, gateway }) => {
    const [alone, random, held] = [await startTarget(t), seededRandom(26), []];
    const hold = () => held[held.push(late(status(504))) - 1];
    gateway.otherwise = () =>
      [() => status(503), () => reset, () => loseReply, hold][random.below(16)]?.() ?? pass;
    const prefixes = ['one:', 'two:'];
    const clients = prefixes.map((prefix) => createClient({ prefix, retries: 20 }));
    async function resultsOf(client, calls) {
      const results = [];
      for (const [call, key, number] of calls) results.push(await call(client, key, number));
      return results;
    }
    const property = fc.asyncProperty(anyCalls, anyCalls, async (...lists) => {
      await redis.run('FLUSHALL');
      const results = await Promise.all(clients.map((client, at) => resultsOf(client, lists[at])));
      for (const request of held.splice(0)) await request.land();
      const expected = new Map();
      for (const [at, prefix] of prefixes.entries()) {
        await alone.redis.run('FLUSHALL');
        assert.deepEqual(results[at], await resultsOf(createClient(alone.credentials), lists[at]));
        for (const [key, content] of await contentsOf(alone.redis))
          expected.set(prefix + key, content);
      }
      assert.deepEqual(await contentsOf(redis), expected);
      assert.ok((await allKeys(redis)).every((key) => /^(one|two):/.test(key)));
    });
    await fc.assert(property, { seed: 26, numRuns: 8, endOnFailure: true });
    assert.ok(clients.every((client) => client.stats().failures > 10));
  },
  { profile: 'upstash' },
);
