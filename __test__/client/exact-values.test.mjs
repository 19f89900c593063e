// A client stores a value as it is, or refuses it.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import * as lib from 'seed-redis-native';
import { dataKeys, onBothTransports, serverTest } from '../support/harness.mjs';

const ID = 1790000000000000123n;

onBothTransports(
  'a long integer is read, updated and stored exactly',
  async ({ redis, transport }) => {
    const client = lib.createClient({ transport });
    await redis.run('SET', 'state', `{"sinceId":${ID},"runs":1}`);
    await client.update('state', (state) => ({ ...state, runs: state.runs + 1 }));
    assert.equal(await redis.run('GET', 'state'), `{"sinceId":${ID},"runs":2}`);
    await client.set('one', -ID);
    await client.setMany([{ key: 'many', value: [ID, `${ID}`, { $bigint: '1' }] }]);
    assert.equal(await redis.run('GET', 'one'), `-${ID}`);
    assert.deepEqual(await client.get('state'), { sinceId: ID, runs: 2 });
    assert.deepEqual(await client.getMany(['one', 'many']), [-ID, [ID, `${ID}`, { $bigint: '1' }]]);
  },
);

serverTest(
  "under values: 'upstash' too, unless the integer is the whole text",
  async ({ redis }) => {
    const client = lib.createClient({ values: 'upstash' });
    await redis.run('MSET', 'nested', `[${ID}]`, 'whole', ID);
    for (const key of ['nested', 'whole']) await client.update(key, (value) => value);
    assert.deepEqual(await client.getMany(['nested', 'whole']), [[ID], `${ID}`]);
  },
);

serverTest('a number that JavaScript stored is read as a number', async () => {
  const client = lib.createClient();
  const large = fc.double({ min: 2 ** 50, max: 1e23, noNaN: true });
  const numbers = [2 ** 53, 2 ** 63, 1e20, 1e21, ...fc.sample(large, { seed: 1, numRuns: 5000 })];
  await client.set('k', numbers);
  assert.deepEqual(await client.get('k'), numbers);
});

serverTest('an update that changes nothing keeps every value', async ({ redis }) => {
  const integer = fc.stringMatching(/^-?[1-9][0-9]{0,60}$/, { size: 'large' });
  const { text } = fc.letrec((tie) => ({
    text: fc.oneof(
      { maxDepth: 4 },
      integer,
      fc.oneof(fc.jsonValue({ maxDepth: 1 }), integer).map((value) => JSON.stringify(value)),
      fc.array(tie('text'), { maxLength: 5 }).map((items) => `[${items}]`),
      fc
        .dictionary(
          fc.constantFrom('id', '$bigint', '__proto__', 'a"1234567890123456789'),
          tie('text'),
        )
        .map((members) =>
          Object.entries(members).map(([name, json]) => `${JSON.stringify(name)}:${json}`),
        )
        .map((members) => `{${members}}`),
    ),
  }));
  const client = lib.createClient();
  const property = fc.asyncProperty(text, async (json) => {
    await redis.run('SET', 'k', json);
    await client.update('k', (value) => value);
    assert.equal(await redis.run('GET', 'k'), json);
  });
  await fc.assert(property, { seed: 5, numRuns: 300, examples: [['9'.repeat(400)]] });
});

serverTest('text that is not JSON stays an error beside a long integer', async ({ redis }) => {
  for (const text of [`{${ID}:1}`, `00${ID}`, `"${ID}`, `"${ID}\\`]) {
    await redis.run('SET', 'k', text);
    await assert.rejects(lib.createClient().get('k'), { name: 'SyntaxError' }, text);
  }
});

onBothTransports(
  'a value that JSON would lose is refused by its path',
  async ({ redis, transport }) => {
    const client = lib.createClient({ transport });
    for (const [value, message] of [
      [NaN, / must be a finite number.*got NaN/],
      [{ totals: [1, -Infinity] }, /\.totals\[1\] must be a finite number.*-Infinity/],
      [{ seen: new Set([1]) }, /\.seen is of the class Set/],
      [[{ id: 1n, by: new Map() }], /\[0\]\.by is of the class Map/],
      [{ at: new Date('never') }, /\.at is an invalid Date/],
      [{ data: Promise.resolve(1) }, /\.data is a Promise/],
      [{ last: new Error('x') }, /\.last is of the class Error/],
      [{ inner: { toJSON: () => ({ mean: 0 / 0 }) } }, /\.inner\.mean must be/],
    ]) {
      const refusal = { name: 'TypeError', message };
      await assert.rejects(client.set('k', value), refusal);
      await assert.rejects(client.setMany([{ key: 'k', value }]), refusal);
      await assert.rejects(
        client.update('k', () => value),
        refusal,
      );
    }
    assert.deepEqual(await dataKeys(redis), []);
  },
);

serverTest('a null, an empty object and a toJSON of its own are stored', async ({ redis }) => {
  const listed = Object.assign(new Set([1]), { toJSON: () => [1] });
  const value = {
    a: null,
    b: {},
    c: '{}',
    d: new Date(0),
    e: listed,
    f: Object.create(null),
    g: undefined,
  };
  await lib.createClient().set('k', value);
  assert.equal(await redis.run('GET', 'k'), JSON.stringify(value));
});

serverTest('the seeder helpers keep to JSON.stringify and JSON.parse', async ({ redis }) => {
  await lib.writeExtraKey('k', { mean: NaN, seen: new Set([1]) }, 60);
  assert.equal(await redis.run('GET', 'k'), '{"mean":null,"seen":{}}');
  await assert.rejects(lib.writeExtraKey('k', [ID], 60), /BigInt/);
  await redis.run('SET', 'k', `[${ID}]`);
  assert.deepEqual(await lib.readCanonicalValue('k'), [Number(ID)]);
});
