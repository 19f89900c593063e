// What ends up in Redis, byte for byte, and what comes back.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import * as lib from 'seed-redis-native';
import { onBothTransports, serverTest } from '../support/harness.mjs';

const awkwardText = fc.string({
  unit: fc.integer({ min: 0, max: 0xffff }).map(String.fromCharCode),
});
const anyValue = fc
  .anything({
    key: fc.oneof(awkwardText, fc.nat().map(String)),
    values: [
      awkwardText,
      fc.string({ unit: 'binary' }),
      fc.double(),
      fc.boolean(),
      fc.constantFrom(null, undefined),
    ],
    withDate: true,
    withMap: true,
    withSparseArray: true,
    withTypedArray: true,
    withBoxedValues: true,
  })
  // As the whole value, a Map is refused, and so is an empty typed array.
  .filter((value) => value !== undefined && !(value instanceof Map) && value?.byteLength !== 0);

onBothTransports("stored bytes equal JSON.stringify's", async ({ redis }) => {
  const property = fc.asyncProperty(anyValue, async (data) => {
    const envelopeMeta = { fetchedAt: 1, state: data };
    await lib.writeExtraKey('bare', data, 60);
    await lib.writeExtraKeys([{ key: 'wrapped', data, ttl: 60, envelopeMeta }]);
    assert.deepEqual(await redis.run('MGET', 'bare', 'wrapped'), [
      JSON.stringify(data),
      JSON.stringify({ _seed: envelopeMeta, data }),
    ]);
    assert.deepEqual(await lib.readCanonicalValue('wrapped'), JSON.parse(JSON.stringify(data)));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

onBothTransports('any key is read back from where it was written', async ({ redis }) => {
  const property = fc.asyncProperty(fc.string({ unit: 'binary' }), fc.nat(), async (key, data) => {
    await lib.writeExtraKey(key, data, 60);
    assert.equal(await redis.run('GET', key), String(data));
    assert.equal(await lib.readCanonicalValue(key), data);
  });
  const keys = [
    '',
    '.',
    '..',
    '../pipeline',
    '%2e',
    'a?b#c',
    'a\\b',
    'a\r\nb',
    'k'.repeat(100_000),
  ];
  await fc.assert(property, { seed: 2, numRuns: 100, examples: keys.map((key, at) => [key, at]) });
});

onBothTransports('an 8 MB value survives the round trip', async ({ redis }) => {
  const data = Array.from({ length: 200_000 }, (_, id) => ({ id, name: 'Zürich "🫶" 東京' }));
  await lib.writeExtraKey('big', data, 60);
  assert.ok((await redis.run('STRLEN', 'big')) > 8e6);
  assert.ok((await redis.run('GET', 'big')) === JSON.stringify(data));
  assert.deepEqual(await lib.readCanonicalValue('big'), data);
});

serverTest('each writer stores its TTL', async ({ redis }) => {
  await lib.writeExtraKey('number', 1, 1000);
  await lib.writeExtraKey('pasted', 1, ' 2000\n');
  await lib.writeExtraKeyWithMeta('both:v2', 1, 3000, 1);
  await lib.writeFreshnessMetadata('d', 'long', 1, '', '700000');
  await lib.atomicPublish('published', 1, null, 4000);
  await lib.acquireLock('d', 'run', 5_000_000);
  const expected = {
    number: 1000,
    pasted: 2000,
    'both:v2': 3000,
    'seed-meta:both': 604_800,
    'seed-meta:d:long': 700_000,
    published: 4000,
    'seed-lock:d': 5000,
  };
  for (const [key, ttl] of Object.entries(expected)) {
    assert.equal(Math.ceil((await redis.run('TTL', key)) / 100) * 100, ttl, key);
  }
  await lib.atomicPublish('published', 1);
  assert.equal(await redis.run('TTL', 'published'), -1);
});

serverTest('a value is that of the moment of the call', async ({ redis }) => {
  const [data, coverage] = [[1], { ok: 1 }];
  const writes = [
    lib.writeExtraKeyWithMeta('a', data, 60, 1, null, null, coverage),
    lib.atomicPublish('b', data),
  ];
  data.push(2);
  coverage.ok = 2;
  await Promise.all(writes);
  assert.deepEqual(await redis.run('MGET', 'a', 'b'), ['[1]', '[1]']);
  assert.deepEqual(JSON.parse(await redis.run('GET', 'seed-meta:a')).coverage, { ok: 1 });
});

serverTest('an envelope reads only its own fields, inherited ones too', async ({ redis }) => {
  const meta = Object.assign(Object.create({ fetchedAt: 5 }), { unrelated: 1n });
  await lib.writeExtraKey('k', 1, 60, meta);
  assert.equal(await redis.run('GET', 'k'), '{"_seed":{"fetchedAt":5},"data":1}');
});

serverTest("meta follows JavaScript's clock and key order", async ({ t, redis }) => {
  t.mock.method(Date, 'now', () => 1234);
  await lib.writeSeedMeta('k', 2, undefined, undefined, undefined, { z: 1, 7: 'seven' });
  assert.equal(
    await redis.run('GET', 'seed-meta:k'),
    '{"7":"seven","fetchedAt":1234,"recordCount":2,"z":1}',
  );
});

serverTest('a read helper can be handed to map', async ({ redis }) => {
  await redis.run('MSET', 'a', 1, 'b', 2);
  assert.deepEqual(await Promise.all(['a', 'b'].map(lib.verifySeedKey)), [1, 2]);
});
