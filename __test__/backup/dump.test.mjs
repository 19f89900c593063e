// dump and restore, and resuming a scan
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { createClient } from 'seed-redis-native';
import { contentsOf, startTarget, TYPES } from '../support/data-sets.mjs';
import { gate, loseReply, pass, reset, status, tearBody } from '../support/faults.mjs';
import {
  all,
  dataKeys,
  namesSent,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';
import { seededRandom } from '../../lib/testing/random.js';
import { commandsRun } from '../support/redis.mjs';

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
        assert.equal(await to.restore(rows, { maxBytes: 300 }), stored.length);
        assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
      });
      await fc.assert(property, { seed: 20, numRuns: 25, endOnFailure: true });
      assert.ok(from.stats().failures > 10 && to.stats().failures > 10);
    },
    { profile: 'upstash' },
  );
}

serverTest('a row has text as text, and any other bytes in base64', async ({ redis }) => {
  await redis.run('MSET', 'a', 'é\ufffd', 'b', NOT_TEXT, 'c', 'OK');
  await redis.run('PEXPIREAT', 'a', LATER);
  await redis.run('SADD', 'd', 1);
  await redis.run('HSET', 'e', 'field', NOT_TEXT);
  await redis.run('ZADD', 'f', 0.1, 'a', 'inf', 'b');
  await redis.run('XGROUP', 'CREATE', 'g', 'group', 0, 'MKSTREAM');
  await redis.run('XADD', 'g', '1-2', 'name', 'value');
  const rows = await all(createClient().dump());
  assert.deepEqual(
    rows.toSorted((a, b) => a.key.localeCompare(b.key)),
    [
      { key: 'a', type: 'string', value: 'é\ufffd', expiresAt: LATER },
      { key: 'b', type: 'string', base64: 'a/8=' },
      { key: 'c', type: 'string', value: 'OK' },
      { key: 'd', type: 'set', members: ['1'] },
      { key: 'e', type: 'hash', members: [['field', { base64: 'a/8=' }]] },
      {
        key: 'f',
        type: 'zset',
        members: [
          ['a', 0.1],
          ['b', 'inf'],
        ],
      },
      {
        key: 'g',
        type: 'stream',
        members: [['1-2', ['name', 'value']]],
        lastId: '1-2',
        groups: [{ name: 'group', lastDeliveredId: '0-0', consumers: [], pending: [] }],
      },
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
    assert.ok(target.gateway.requests.length < 30);
  },
  { profile: 'upstash' },
);

serverTest('a key that cannot be read fails by name, unless it is excluded', async ({ redis }) => {
  const { dump } = createClient();
  await redis.run('MSET', 'small', 1, NOT_TEXT, 1);
  await assert.rejects(all(dump()), {
    message: /^dump of the key k\\xff .*--exclude.*its name is not UTF-8/,
    cursor: '0',
  });
  await redis.run('RPUSH', 'list', 1);
  await redis.run('ACL', 'SETUSER', 'default', '-lrange');
  await assert.rejects(all(dump({ exclude: 'k?' })), {
    message: /^dump of the key list .*--exclude.*NOPERM/,
  });
  assert.equal((await all(dump({ exclude: ['k?', 'list'] }))).length, 1);
});

for (const profile of ['srh', 'plain-lua', 'redis']) {
  serverTest(
    `bytes of every type are dumped and restored (${profile})`,
    async ({ redis }) => {
      for (const [type, [write]] of Object.entries(TYPES))
        await redis.run(...write(type, [NOT_TEXT]));
      const [client, before] = [createClient(), await contentsOf(redis)];
      const rows = await all(client.dump());
      await redis.run('FLUSHALL');
      assert.equal(await client.restore(rows), 6);
      assert.deepEqual(await contentsOf(redis), before);
    },
    { profile },
  );
}

serverTest(
  "worldmonitor's proxy takes text, and refuses the rest by name",
  async () => {
    const { restore, dump } = createClient();
    assert.equal(
      await restore([
        { key: 'text', value: '1' },
        { key: 'zeros', value: '\0' },
      ]),
      2,
    );
    await assert.rejects(restore([{ key: 'list', type: 'list', members: ['a'] }]), {
      message: 'restore of the key list needs a server that allows scripts',
    });
    await assert.rejects(
      all(dump({ match: 'text' })),
      /dump needs a server that allows PEXPIRETIME/,
    );
  },
  { profile: 'proxy' },
);

serverTest('rows of version 1 are restored with and without scripts', async ({ redis }) => {
  await redis.run('SADD', 'set', 1);
  const dump = (await redis.runExactly(['DUMP', 'set'])).toString('base64');
  const { restore } = createClient();
  assert.equal(
    await restore(['', '..', 'n'.repeat(4097)].map((key) => ({ key, type: 'set', dump }))),
    3,
  );
  await redis.run('ACL', 'SETUSER', 'default', '-@scripting');
  const rows = [
    { key: 'a', dump, expiresAt: LATER },
    { key: 'b', base64: 'a/8=' },
  ];
  assert.equal(await restore(rows), 2);
  const contents = await contentsOf(redis);
  assert.deepEqual(
    [contents.get(''), contents.get('a').expiresAt, contents.get('b').content],
    [contents.get('set'), LATER, NOT_TEXT],
  );
});

serverTest('an empty stream, with or without a last id, is restored', async ({ t, redis }) => {
  await redis.run('XADD', 'used', 'MAXLEN', 0, '5-5', 'a', 1);
  await redis.run('XGROUP', 'CREATE', 'new', 'group', 0, 'MKSTREAM');
  await redis.run('XGROUP', 'DESTROY', 'new', 'group');
  const target = await startTarget(t);
  assert.equal(await createClient(target.credentials).restore(createClient().dump()), 2);
  assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
});

serverTest(
  'a key that is replaced has its own expiry, at whichever request',
  async ({ redis, gateway }) => {
    const seen = new Set();
    for (let before = 0; before < 5; before += 1) {
      await redis.run('HSET', 'h', 'state', 'expiring');
      await redis.run('PEXPIREAT', 'h', LATER);
      gateway.script(...Array(before).fill(pass), async (exchange) => {
        await Promise.all([
          redis.run('HSET', 'next', 'state', 'lasting'),
          redis.run('RENAME', 'next', 'h'),
        ]);
        await pass(exchange);
      });
      const [{ members, expiresAt }] = await all(createClient().dump());
      seen.add(`${members[0][1]} ${expiresAt}`);
    }
    assert.deepEqual([...seen], ['lasting undefined', `expiring ${LATER}`]);
  },
);

serverTest('a token with no transactions dumps, with a warning', async ({ redis }) => {
  await redis.run('HSET', 'h', 'a', 1);
  await redis.run('ACL', 'SETUSER', 'default', '-@transaction');
  const lines = [];
  assert.equal((await all(createClient({ logger: keepingLines(lines) }).dump())).length, 1);
  assert.match(lines.join(), /refuses transactions/);
});

serverTest('locks are left out, under any prefix', async ({ redis }) => {
  await redis.run('SET', 'notes:seed-lock:how-to', 1);
  const keysDumped = async (filter) =>
    (await all(createClient().dump(filter))).map(({ key }) => key);
  await createClient({ prefix: 'app:' }).withLock('job', () =>
    createClient().withLock('job', async () => {
      assert.deepEqual(await keysDumped(), ['notes:seed-lock:how-to']);
      assert.deepEqual(await keysDumped({ match: 'seed-lock:*' }), ['seed-lock:job']);
    }),
  );
});

serverTest(
  'several patterns, and those to exclude, mean what they mean to Redis',
  async ({ redis }) => {
    const text = (letters, maxLength) =>
      fc.string({ unit: fc.constantFrom(...letters), minLength: 1, maxLength });
    const names = new Set(fc.sample(text('ab-]^\\*é', 3), { seed: 1, numRuns: 300 }));
    await redis.run('MSET', ...[...names].flatMap((name) => [name, 1]));
    const keys = async (filter) => (await all(createClient().scan(filter))).toSorted();
    const property = fc.asyncProperty(text('ab-[[]]^\\**?', 6), async (glob) => {
      const theirs = (await redis.run('KEYS', glob)).toSorted();
      assert.deepEqual(await keys({ match: [glob, 'none'] }), theirs);
      assert.equal((await keys({ exclude: glob })).length, names.size - theirs.length);
    });
    await fc.assert(property, { seed: 27, numRuns: 200 });
  },
);

serverTest('restore takes only the selected rows, and may keep what exists', async ({ redis }) => {
  const { restore } = createClient();
  const rows = ['a', 'b', 'c', 'd'].flatMap((name) => [
    { key: `${name}:text`, value: 'new' },
    { key: `${name}:list`, type: 'list', members: ['new'], expiresAt: LATER },
  ]);
  await redis.run('MSET', 'a:text', 'old', 'a:list', 'old');
  assert.equal(
    await restore(rows, { match: ['a*', '[bc]*'], exclude: 'c*', keepExisting: true }),
    2,
  );
  assert.deepEqual(await dataKeys(redis), ['a:list', 'a:text', 'b:list', 'b:text']);
  assert.deepEqual(
    [await redis.run('MGET', 'a:text', 'a:list'), await redis.run('TTL', 'a:list')],
    [['old', 'old'], -1],
  );
  for (const match of [undefined, []])
    await assert.rejects(restore(rows, { match }), { name: 'TypeError' });
});

serverTest("a key's last row wins, whatever its type", async ({ redis }) => {
  const [text, list] = [{ value: 'text' }, { type: 'list', members: ['a'] }];
  const rows = [
    ['a', text],
    ['a', list],
    ['b', list],
    ['b', text],
  ].map(([key, row]) => ({ key, ...row }));
  await createClient().restore(rows);
  assert.deepEqual(
    [await redis.run('TYPE', 'a'), await redis.run('TYPE', 'b')],
    ['list', 'string'],
  );
});

serverTest(
  'the billed commands are those that Redis ran, and those of the manual',
  async ({ redis }) => {
    const COUNT = 3000;
    for (const [row, toDump, toRestore] of [
      [{ value: '1' }, 1, 0],
      [{ value: '1', expiresAt: LATER }, 1, 1],
      [{ type: 'set', members: ['1'] }, 2, 2],
      [{ type: 'list', members: ['1'], expiresAt: LATER }, 2, 3],
    ]) {
      await redis.run('FLUSHALL');
      await redis.run('CONFIG', 'RESETSTAT');
      const [writer, reader] = [createClient(), createClient()];
      await writer.restore(range(COUNT, (at) => ({ key: `k${at}`, ...row })));
      assert.equal(writer.stats().billedCommands, await commandsRun(redis));
      await all(reader.dump());
      const forEachKey = [reader, writer].map((client) =>
        Math.round(client.stats().billedCommands / COUNT),
      );
      assert.deepEqual(forEachKey, [toDump, toRestore]);
    }
  },
);

serverTest('dump and restore wait for a minute', async ({ gateway }) => {
  gateway.otherwise = () => status(503);
  const { dump, restore } = createClient();
  const failures = [
    await rejectionOf(all(dump())),
    await rejectionOf(restore([{ key: 'k', value: '' }])),
  ];
  // The waits are 1, 2, 4, 8, 16 and 32 seconds.
  assert.deepEqual(
    failures.map(({ attempts }) => attempts),
    [7, 7],
  );
});

serverTest('an endless run of expired rows ends at the deadline', async () => {
  function* expired() {
    for (;;) yield { key: 'k', value: '', expiresAt: 1 };
  }
  await assert.rejects(createClient().restore(expired(), { deadlineMs: 100 }), {
    name: 'TimeoutError',
  });
});

serverTest('a dump whose iterator is dropped is freed', async ({ redis }) => {
  await fill(redis, 5000);
  await outputOf(
    `import { createClient } from 'seed-redis-native';
    import { setTimeout as sleep } from 'node:timers/promises';
    async function startAndDrop() {
      const filter = { count: 10 };
      await createClient().dump(filter).next();
      return new WeakRef(filter);
    }
    const filter = await startAndDrop();
    // With any argument, even undefined, Node 24's gc collects only young objects.
    while (filter.deref()) await sleep(10).then(() => gc());`,
    {},
    { flags: ['--expose-gc'] },
  );
});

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
    [{ key: 'k', members: ['a'] }, /^rows\[0\]\.type must be 'hash'/],
    [{ key: 'k', type: 'hash', members: { a: '1' } }, /^rows\[0\]\.members must be an array/],
    [{ key: 'k', type: 'hash', members: [['a', 1]] }, /^rows\[0\]\.members\[0\] must be \[field/],
    [{ key: 'k', type: 'hash', members: [['a', '1', LATER / 1000]] }, /members\[0\] must be/],
    [
      {
        key: 'k',
        type: 'zset',
        members: [
          ['a', 1],
          ['b', NaN],
        ],
      },
      /members\[1\] must be \[member, score/,
    ],
    [
      { key: 'k', type: 'set', members: [Buffer.of(1)] },
      /members\[0\] must be a string or \{ base64/,
    ],
    [
      { key: 'k', type: 'stream', members: ['2-0', '1-0'].map((id) => [id, ['a', '']]) },
      /in the order of their ids/,
    ],
    [{ key: 'k', type: 'stream', members: [], groups: [{}] }, /^rows\[0\]\.groups must be/],
    [{ ...row, piece: 1 }, /^rows\[0\]\.last must be true or false/],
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
    assert.ok(namesSent(gateway).filter((names) => names.endsWith('MGET')).length <= 5);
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

serverTest('the latest possible expiry is saved as one that can be restored', async ({ redis }) => {
  await redis.run('RPUSH', 'list', 1);
  await redis.run('PEXPIREAT', 'list', '9223372036854775807');
  const client = createClient();
  const [row] = await all(client.dump());
  assert.equal(row.expiresAt, Number.MAX_SAFE_INTEGER);
  assert.equal(await client.restore([row, { ...row, key: 'old', expiresAt: 2 ** 63 }]), 2);
  assert.equal(await redis.run('PEXPIRETIME', 'old'), Number.MAX_SAFE_INTEGER);
});

serverTest('a key that cannot be renamed or deleted expires', async ({ redis }) => {
  await redis.run('ACL', 'SETUSER', 'default', '-del', '-rename');
  await assert.rejects(
    createClient().restore([{ key: 'list', type: 'list', members: ['a'] }]),
    /RENAME list/,
  );
  for (const key of await redis.run('KEYS', '*')) assert.ok((await redis.run('TTL', key)) > 0);
});
