// dump and restore, and resuming a scan
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { createClient } from 'seed-redis-native';
import { contentsOf, startTarget, TYPES } from '../support/data-sets.mjs';
import { gate, loseReply, pass, reset, status, tearBody } from '../support/faults.mjs';
import {
  all,
  namesSent,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';
import { seededRandom } from '../support/random.mjs';

const NOT_TEXT = Buffer.from('k\xff', 'latin1');
const LATER = Date.UTC(2100, 0);
const fill = (redis, count, value = 1) =>
  redis.run('MSET', ...range(count, (at) => [`k${at}`, value]).flat());
const keepingLines = (lines) => {
  const keep = (line) => lines.push(line);
  return { log: keep, warn: keep, error: keep };
};

const anyWord = fc.oneof(
  fc.uint8Array().map(Buffer.from),
  fc.string({ unit: 'binary' }),
  fc.constantFrom('', 'OK', 'T0s=', '\ufeff1', '\ufffd', '\0', '12345678901234567890'),
);
const anyKey = fc.record({
  name: fc.string({
    unit: fc.oneof(fc.constantFrom(...'/?&=%#. +'), fc.string({ unit: 'binary', maxLength: 1 })),
  }),
  type: fc.constantFrom(...Object.keys(TYPES), 'string', 'string'),
  words: fc.array(anyWord, { minLength: 1, maxLength: 4 }),
  expiresAt: fc.option(fc.integer({ min: LATER, max: 2 * LATER }), { freq: 2 }),
});

for (const exactlyOnce of [false, true]) {
  onBothTransports(
    `a copy is exact while one request in four fails (exactlyOnce: ${exactlyOnce})`,
    async ({ t, redis, gateway, transport }) => {
      const [target, random] = [await startTarget(t, { profile: 'upstash' }), seededRandom(4)];
      const faults = [status(503), reset, loseReply, tearBody];
      gateway.otherwise = target.gateway.otherwise = () => faults[random.below(16)] ?? pass;
      const settings = { transport, exactlyOnce, retries: 20 };
      const [from, to] = [settings, { ...settings, ...target.credentials }].map(createClient);
      const keys = fc.uniqueArray(anyKey, {
        selector: ({ name }) => name,
        maxLength: 60,
        size: 'max',
      });
      const property = fc.asyncProperty(keys, async (stored) => {
        await Promise.all([redis, target.redis].map((each) => each.run('FLUSHALL')));
        for (const { name, type, words, expiresAt } of stored) {
          await redis.run(...TYPES[type][0](`k${name}`, words));
          if (expiresAt) await redis.run('PEXPIREAT', `k${name}`, expiresAt);
          if (words.length > 2) await target.redis.run('SET', `k${name}`, 'old', 'EX', 900);
        }
        const rows = JSON.parse(JSON.stringify(await all(from.dump({ count: 25 }))));
        assert.equal(await to.restore(rows), stored.length);
        assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
      });
      await fc.assert(property, { seed: 20, numRuns: 10, endOnFailure: true });
      assert.ok(from.stats().failures > 10 && to.stats().failures > 10);
    },
    { profile: 'upstash' },
  );
}

serverTest('a row has text as text, and any other bytes in base64', async ({ redis }) => {
  await redis.run('MSET', 'a', 'é\ufffd', 'b', NOT_TEXT, 'c', 'OK');
  await redis.run('PEXPIREAT', 'a', LATER);
  await redis.run('SADD', 'd', 1);
  const payload = (await redis.runExactly(['DUMP', 'd'])).toString('base64');
  const rows = await all(createClient().dump());
  assert.deepEqual(
    rows.toSorted((a, b) => a.key.localeCompare(b.key)),
    [
      { key: 'a', type: 'string', value: 'é\ufffd', expiresAt: LATER },
      { key: 'b', type: 'string', base64: 'a/8=' },
      { key: 'c', type: 'string', value: 'OK' },
      { key: 'd', type: 'set', dump: payload },
    ],
  );
});

serverTest(
  'a copy sends text in batches, and takes a large empty bitmap',
  async ({ t, redis }) => {
    const target = await startTarget(t, { profile: 'upstash' });
    await fill(redis, 3000);
    await redis.run('SETBIT', 'bitmap', 8 * 3e6, 1);
    assert.equal(await createClient(target.credentials).restore(createClient().dump()), 3001);
    assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
    assert.ok(target.gateway.requests.length < 20);
  },
  { profile: 'upstash' },
);

serverTest(
  'a key that cannot be read fails by name',
  async ({ redis, gateway }) => {
    const { dump } = createClient();
    await redis.run('MSET', 'small', 1, 'large', 'x'.repeat(60_000));
    await assert.rejects(all(dump()), {
      message: /^dump of the key large .*too large/,
      cursor: '0',
    });
    await redis.run('RENAME', 'large', NOT_TEXT);
    await assert.rejects(all(dump()), { message: /the key k\\xff, whose name is not UTF-8/ });
    await redis.run('RPUSH', 'list', 1);
    await redis.run('ACL', 'SETUSER', 'default', '-dump');
    await assert.rejects(all(dump({ match: 'l*' })), { message: /^dump of the key list .*NOPERM/ });
    assert.ok(namesSent(gateway).includes('TYPE DUMP'));
  },
  { profile: 'upstash', maxBytes: 50_000 },
);

for (const [profile, message] of [
  ['srh', /^restore needs a server that takes a value as a raw body/],
  ['proxy', /^Redis RESTORE list .*Command not allowed/],
]) {
  serverTest(
    `restore of another type than text is refused by name (${profile})`,
    async ({ t, redis }) => {
      await redis.run('RPUSH', 'list', NOT_TEXT);
      const target = await startTarget(t, { profile });
      await assert.rejects(createClient(target.credentials).restore(createClient().dump()), {
        message,
      });
    },
  );
}

serverTest('restore skips a row that has expired, and refuses a bad one', async ({ redis }) => {
  const { restore } = createClient();
  await redis.run('SET', 'k', 'kept');
  const row = { key: 'k', type: 'string', value: 'new' };
  assert.equal(await restore([{ ...row, expiresAt: Date.now() - 1 }]), 0);
  for (const [bad, message] of [
    [{ key: 'k' }, /^rows\[0\] must have one of/],
    [{ ...row, base64: 'YQ==' }, /^rows\[0\] must have one of/],
    [{ ...row, type: 'hash' }, /^rows\[0\]\.type must be 'string'/],
    [{ ...row, value: { a: 1 } }, /^rows\[0\]\.value must be a string/],
    [{ key: 'k', base64: 'a b' }, /^rows\[0\]\.base64 must be base64/],
    [{ ...row, expiresAt: LATER / 1000 }, /^rows\[0\]\.expiresAt must be a time in milliseconds/],
    [{ key: 'k', value: 'new', ttl: 60 }, /^rows\[0\]\.ttl is unknown: use expiresAt/],
    [{ key: '..', dump: '/w==' }, /^rows\[0\]: .*in a URL/],
  ]) {
    await assert.rejects(restore([bad]), { name: 'TypeError', message });
  }
  await assert.rejects(restore([{ key: 'k', dump: '/w==' }]), /RESTORE k .*payload/);
  assert.equal(await redis.run('GET', 'k'), 'kept');
});

for (const method of ['scan', 'dump']) {
  serverTest(`a failed ${method} resumes from its error's cursor`, async ({ redis, gateway }) => {
    await fill(redis, 2000);
    const [client, seen] = [createClient({ retries: 0 }), new Set()];
    const readFrom = async (cursor) => {
      for await (const item of client[method]({ count: 100, cursor })) seen.add(item.key ?? item);
    };
    gateway.script(...Array(15).fill(pass), status(503));
    const { cursor, httpStatus } = await rejectionOf(readFrom());
    assert.ok(httpStatus === 503 && seen.size > 0 && seen.size < 2000 && cursor !== '0');
    await readFrom(cursor);
    assert.equal(seen.size, 2000);
    await assert.rejects(readFrom('abc'), { name: 'TypeError', message: /^cursor must be/ });
  });
}

serverTest('scan names a key that is not UTF-8, and gives the others', async ({ redis }) => {
  await redis.run('MSET', NOT_TEXT, 1, 'k\ufffd', 1, 'OK', 1);
  const lines = [];
  const client = createClient({ logger: keepingLines(lines) });
  assert.equal(await client.deleteMany(client.scan()), 2);
  assert.deepEqual(lines, ['  WARNING: scan leaves out the key k\\xff, which is not UTF-8']);
});

serverTest(
  'without base64, scan warns of a key that may be misnamed',
  async ({ redis }) => {
    await redis.run('SET', NOT_TEXT, 1);
    const lines = [];
    assert.deepEqual(await all(createClient({ logger: keepingLines(lines) }).scan()), ['k\ufffd']);
    assert.match(lines.join(), /the key k\ufffd may not be UTF-8/);
  },
  { profile: 'proxy' },
);

onBothTransports(
  'dump reads only a little ahead of a slow reader',
  async ({ redis, gateway, transport }) => {
    await fill(redis, 20_000);
    const rows = createClient({ transport, timeoutMs: 1500, retries: 0 }).dump();
    await rows.next();
    await sleep(1700);
    assert.ok(namesSent(gateway).filter((names) => names === 'MGET').length <= 5);
    assert.equal((await all(rows)).length, 19_999);
  },
);

serverTest('a dump that is left, ended or aborted stops', async ({ redis, gateway }) => {
  await fill(redis, 5000);
  await outputOf(`import { createClient } from 'seed-redis-native';
    await createClient().dump().next();
    for await (const row of createClient().dump()) break;`);
  const [held, controller] = [gate(), new AbortController()];
  gateway.otherwise = () => held;
  const dumped = rejectionOf(all(createClient().dump({ signal: controller.signal })));
  await held.arrived;
  controller.abort('stop');
  assert.equal(await dumped, 'stop');
});
