// Copies between servers of different versions. `OTHER_REDIS_SERVERS` lists more of them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { createClient } from 'seed-redis-native';
import {
  contentsOf,
  hasFieldExpiries,
  PROGRAMS,
  startTarget,
  TYPES,
} from '../support/data-sets.mjs';
import { loseReply, pass, reset, status } from '../support/faults.mjs';
import { all, range } from '../support/harness.mjs';
import { seededRandom } from '../../lib/testing/random.js';

const LATER = Date.UTC(2100, 0);
const LIMIT = 60_000;
const SETTINGS = { retries: 30, baseDelayMs: 0 };

const anyWord = fc
  .oneof(
    fc.uint8Array(),
    fc.string({ unit: 'binary' }),
    fc.constantFrom('', 'OK', '~t', '-', '\ufffd', '\0'),
  )
  .map((word) => Buffer.from(word));
const anyState = fc.record({
  type: fc.constantFrom(...Object.keys(TYPES)),
  words: fc.uniqueArray(anyWord, {
    minLength: 1,
    maxLength: 4,
    selector: (word) => word.toString('hex'),
  }),
  size: fc.constantFrom('small', 'small', 'small', 'many members', 'a large member'),
  hasDetails: fc.boolean(),
  expiresAt: fc.option(fc.integer({ min: LATER, max: 2 * LATER }), { freq: 2 }),
});
const anyName = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('', '.', '..', '_token', '*', '~t', 'n'.repeat(4097)),
);
const anyKeys = fc.uniqueArray(fc.tuple(anyName, anyState, anyState), {
  selector: ([name]) => name,
  minLength: 6,
  maxLength: 12,
});

function wordsOf({ type, words, size }) {
  const filled = (word, bytes) => Buffer.alloc(bytes, Buffer.concat([word, Buffer.from('é')]));
  if (size === 'small') return words;
  if (size === 'a large member' || type === 'string')
    return [filled(words[0], LIMIT + 999), ...words];
  return range(330, (at) =>
    Buffer.concat([Buffer.from(String(at)), filled(words[at % words.length], 200)]),
  );
}

/** Two groups, with entries that are pending. One of those, and the last entry, are deleted. */
const groupCommands = (key, [word], count) => [
  ['XGROUP', 'CREATE', key, word, 0],
  ['XGROUP', 'CREATE', key, 'idle group', '$'],
  ['XGROUP', 'CREATECONSUMER', key, 'idle group', 'idle consumer'],
  ['XREADGROUP', 'GROUP', word, word, 'COUNT', Math.ceil(count / 2), 'STREAMS', key, '>'],
  ['XCLAIM', key, word, 'other', 0, '1-1', 'RETRYCOUNT', 7, 'JUSTID'],
  ['XDEL', key, '1-1', `1-${count}`],
];

/** Replaces a key in one step. */
function store(redis, key, state, expiresFields) {
  const [{ type, hasDetails, expiresAt }, words] = [state, wordsOf(state)];
  const commands =
    type === 'stream'
      ? words.map((word, at) => ['XADD', key, `1-${at + 1}`, 'field', word])
      : [TYPES[type][0](key, words)];
  if (hasDetails && type === 'stream')
    commands.push(...groupCommands(key, state.words, words.length));
  if (hasDetails && type === 'zset')
    commands.push(['ZADD', key, '-inf', 'low', 'inf', 'high', 5e-324, 'tiny']);
  if (hasDetails && type === 'hash' && expiresFields)
    commands.push(['HPEXPIREAT', key, LATER, 'FIELDS', 1, words.at(-1)]);
  if (expiresAt) commands.push(['PEXPIREAT', key, expiresAt]);
  return Promise.all(
    [['MULTI'], ['DEL', key], ...commands, ['EXEC']].map((it) => redis.run(...it)),
  );
}

for (const [from, to] of PROGRAMS.flatMap((one) => PROGRAMS.map((other) => [one, other]))) {
  test(`each key of a copy is one that the source had, from ${from} to ${to}`, async (t) => {
    const [source, target] = await Promise.all(
      [from, to].map((program) => startTarget(t, { program, profile: 'upstash', maxBytes: LIMIT })),
    );
    const expiresFields =
      (await hasFieldExpiries(source.redis)) && (await hasFieldExpiries(target.redis));
    const [reader, writer] = [source, target].map((it) =>
      createClient({ ...it.credentials, ...SETTINGS }),
    );
    const random = seededRandom(27);
    const anyFault = () => [status(503), reset, loseReply][random.below(30)] ?? pass;
    target.gateway.otherwise = anyFault;
    const seen = { pieces: 0, states: [0, 0] };

    const property = fc.asyncProperty(anyKeys, async (keys) => {
      await Promise.all([source, target].map(({ redis }) => redis.run('FLUSHALL')));
      const states = [];
      for (const which of [1, 2]) {
        for (const key of keys) await store(source.redis, key[0], key[which], expiresFields);
        states.push(await contentsOf(source.redis));
      }
      await target.redis.run('SET', keys[0][0], 'old', 'EX', 900);
      source.gateway.otherwise = () => async (exchange) => {
        const [name, ...own] = random.pick(keys);
        if (random.below(2)) await store(source.redis, name, random.pick(own), expiresFields);
        await anyFault()(exchange);
      };
      const rows = JSON.parse(JSON.stringify(await all(reader.dump({ count: 5 }))));
      await writer.restore(rows, { maxBytes: LIMIT / 3 });

      const copy = await contentsOf(target.redis);
      assert.deepEqual([...copy.keys()].toSorted(), keys.map(([name]) => name).toSorted());
      for (const [name, content] of copy) {
        const which = states.findIndex((state) => isDeepStrictEqual(state.get(name), content));
        if (which < 0) assert.deepEqual(content, states[1].get(name));
        seen.states[which] += 1;
      }
      seen.pieces += rows.filter(({ piece }) => piece > 1).length;
      for (const { redis } of [source, target]) {
        const temporary = (await redis.run('KEYS', 'seed-guard:*')).filter((key) =>
          /:\w{17,}$/.test(key),
        );
        assert.deepEqual(temporary, []);
      }
    });
    await fc.assert(property, {
      seed: 27,
      numRuns: Number(process.env.COPY_RUNS ?? 6),
      endOnFailure: true,
    });
    assert.ok(seen.pieces > 10 && Math.min(...seen.states) > 3, JSON.stringify(seen));
  });
}

for (const program of PROGRAMS) {
  test(`a field's expiry is kept, or refused by name (${program})`, async (t) => {
    const { redis, credentials } = await startTarget(t, { program });
    const client = createClient(credentials);
    const members = [
      ['gone', '1', 1],
      ['lasting', '2'],
      ['passing', '3', LATER],
    ];
    const row = { key: 'h', type: 'hash', members };
    await redis.run('SET', 'h', 'old');
    if (await hasFieldExpiries(redis)) {
      await client.restore([row]);
      assert.deepEqual((await all(client.dump()))[0].members.toSorted(), members.slice(1));
    } else {
      await assert.rejects(client.restore([row]), {
        message: 'restore of the key h needs a server that has HPEXPIREAT',
      });
      assert.equal(await redis.run('GET', 'h'), 'old');
    }
    await client.restore([row], { noExpiry: true });
    assert.deepEqual(
      (await all(client.dump()))[0].members,
      members.map(([name, value]) => [name, value]),
    );
  });
}

for (const program of PROGRAMS) {
  test(`a hash costs the billed commands that the manual gives (${program})`, async (t) => {
    const { redis, credentials } = await startTarget(t, { program });
    const costs = [];
    for (const field of ["'same'", 'at']) {
      await redis.run('FLUSHALL');
      await redis.run('EVAL', `for at = 1, 5000 do redis.call('HSET', at, ${field}, 1) end`, 0);
      const client = createClient(credentials);
      await all(client.dump());
      costs.push(Math.round(client.stats().billedCommands / 5000));
    }
    assert.deepEqual(costs, (await hasFieldExpiries(redis)) ? [3, 5] : [2, 2]);
  });
}
