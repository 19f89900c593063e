// createClient
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Redis } from '@upstash/redis';
import fc from 'fast-check';
import { configure, createClient, writeExtraKey } from 'seed-redis-native';
import { gate, pass, reset, status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import {
  all,
  commands,
  dataKeys,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';
import { SERVERS } from '../support/profiles.mjs';

const emptyPage = status(200, { result: ['1', []] });

const BYTES = Buffer.from([0xff, 0, 0xfe, 10]);
const entriesOf = (count, value = 1) => range(count, (at) => ({ key: `k${at}`, value }));
/** A call, its result, what `new` holds afterwards, and the servers that refuse it. */
const METHODS = {
  command: [(client) => client.command(['EXISTS', 'k']), { result: 1 }],
  pipeline: [(client) => client.pipeline(commands('GET k')), [{ result: '[7]' }]],
  get: [(client) => client.get('k'), [7]],
  set: [(client) => client.set('new', { a: 1 }, { ttl: 60 }), undefined, '{"a":1}'],
  update: [(client) => client.update('new', (old) => [old]), [null], '[null]', ['proxy']],
  getMany: [(client) => client.getMany(new Set(['none', 'k'])), [null, [7]]],
  setMany: [(client) => client.setMany([{ key: 'new', value: 2 }]), 1, '2'],
  scan: [(client) => all(client.scan({ match: 'k*' })), ['k']],
  entries: [(client) => all(client.entries('list')), ['a']],
  deleteMany: [(client) => client.deleteMany(['k', 'none']), 1],
  pipe: [(client) => client.pipe(commands('SET new 4', 'SET new 5')), 2, '5'],
  dump: [
    (client) => all(client.dump({ match: 'k*' })),
    [{ key: 'k', type: 'string', value: '[7]' }],
    undefined,
    ['proxy'],
  ],
  restore: [(client) => client.restore([{ key: 'new', value: 'text' }]), 1, 'text'],
  getBytes: [(client) => client.getBytes('bytes'), BYTES, undefined, ['proxy']],
  setBytes: [
    (client) => client.setBytes('new', BYTES, { ttl: 60 }),
    undefined,
    BYTES,
    ['proxy', 'srh'],
  ],
  withLock: [
    (client) => client.withLock('d', (lock) => client.set('new', 3, { lock })),
    { acquired: true, value: undefined },
    '3',
  ],
  status: [(client) => client.status(), []],
  requester: [(client) => new Redis(client.requester).get('k'), [7]],
};

for (const profile of SERVERS) {
  for (const exactlyOnce of [false, true]) {
    onBothTransports(
      `each method succeeds on its retry (${profile}, exactlyOnce: ${exactlyOnce})`,
      async ({ redis, gateway, transport }) => {
        const client = createClient({ transport, exactlyOnce, logger: false });
        assert.deepEqual(new Set(Object.keys(client)), new Set([...Object.keys(METHODS), 'stats']));
        for (const [name, [call, result, stored, refusedBy = []]] of Object.entries(METHODS)) {
          for (const fault of [status(503), reset]) {
            await redis.run('FLUSHALL');
            await redis.run('MSET', 'k', '[7]', 'bytes', BYTES);
            await redis.run('RPUSH', 'list', 'a');
            const faults = [fault];
            gateway.otherwise = () => faults.pop() ?? pass;
            if (refusedBy.includes(profile)) {
              await assert.rejects(call(client), {
                message: new RegExp(`^${name} needs a server`),
              });
              assert.equal(await redis.run('EXISTS', 'new'), 0);
            } else {
              assert.deepEqual(await call(client), result, name);
              assert.deepEqual(
                await redis.runExactly(['GET', 'new']),
                stored ? Buffer.from(stored) : null,
                name,
              );
            }
          }
        }
      },
      { profile },
    );
  }
}

serverTest(
  'a client shares no settings, joins its calls, and logs nothing',
  async ({ t, redis, gateway, logs }) => {
    const [other, lines] = [await startGateway(redis), []];
    t.after(() => other.stop());
    configure({ url: other.url, token: other.token, retries: 0 });
    const note = (line) => lines.push(line);
    const client = createClient({ logger: { log: note, warn: note, error: note } });
    gateway.script(status(503));
    await Promise.all([client.set('a', 1), client.set('b', 2)]);
    await writeExtraKey('k', 1, 60);
    const setsSent = gateway.requests[0].commands.flat().filter((word) => word === 'SET');
    assert.deepEqual([setsSent.length, other.requests.length], [2, 1]);
    assert.deepEqual(
      [lines, logs, await redis.run('TTL', 'a')],
      [[], ['log:  Extra key k: written'], -1],
    );
  },
);

serverTest('bad input is refused by name', async ({ gateway }) => {
  for (const settings of [
    { url: undefined, token: undefined },
    { url: undefined },
    { url: gateway.url, token: undefined },
    { url: '', token: '' },
    { retrys: 1 },
    gateway.url,
  ]) {
    assert.throws(() => createClient(settings), { name: 'TypeError', message: /^createClient: / });
  }
  const client = createClient();
  for (const [call, message] of [
    [() => client.set('k', 1, 60), /\{ ttl: 60 \}/],
    [() => client.set('k', 1, { ex: 60 }), /unknown option ex/],
    [() => client.set('k', 1, { ttl: 0 }), /^ttl/],
    [() => client.set('k', new Map()), /Map/],
    [() => client.getMany('k'), /^keys must be a list/],
    [() => client.deleteMany('key'), /^keys must be an iterable/],
    [() => client.deleteMany(Promise.resolve([])), /await/],
    [() => client.setMany({ k: 1 }), /^entries must be an iterable/],
    [() => client.setMany([{ key: 'k', data: 1 }]), /^entries\[0\]\.value/],
    [() => client.setMany([{ key: 'k', value: 1, ex: 60 }]), /^entries\[0\]\.ex .*ttl/],
    [() => client.set('k', BYTES), /setBytes/],
    [() => client.setBytes('k', 'text'), /^bytes must be a Buffer/],
    [() => client.setBytes('..', BYTES), /key in a URL/],
    [() => all(client.scan({ pattern: '*' })), /unknown option pattern/],
    [() => all(client.scan('k*')), /^filter must be an object/],
  ]) {
    await assert.rejects(call(), { name: 'TypeError', message });
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest('a failed read rejects, and never looks like a miss', async ({ redis, gateway }) => {
  const client = createClient();
  await redis.run('MSET', 'text', 'plain', 'empty', '');
  for (const call of [
    () => client.get('text'),
    () => client.get('empty'),
    () => client.getMany(['text']),
  ]) {
    await assert.rejects(call(), { name: 'SyntaxError', message: /stored at (text|empty)/ });
  }
  gateway.otherwise = () => status(503);
  for (const call of [
    () => client.get('k'),
    () => client.getMany(['k']),
    () => client.getBytes('k'),
  ]) {
    await assert.rejects(call(), { httpStatus: 503, attempts: 3 });
  }
});

serverTest(
  'getMany splits long lists, and replies that are too large',
  async ({ gateway }) => {
    const client = createClient({ retries: 0 });
    const entries = range(2500, (at) => ({
      key: `k${at}`,
      value: [at, 'x'.repeat(at < 20 ? 30_000 : 1)],
    }));
    assert.equal(await client.setMany(entries), 2500);
    gateway.requests.length = 0;
    assert.deepEqual(
      await client.getMany(entries.map(({ key }) => key)),
      entries.map(({ value }) => value),
    );
    assert.deepEqual(
      [await client.getMany([]), await client.setMany([]), await client.deleteMany([])],
      [[], 0, 0],
    );
    assert.ok(gateway.requests.every((request) => request.commands[0].length <= 1001));
  },
  { profile: 'upstash', maxBytes: 100_000 },
);

serverTest(
  'setMany reads no faster than it writes, and reports its progress',
  async ({ redis, gateway }) => {
    const [held, progress] = [gate(), []];
    gateway.otherwise = () => held;
    let read = 0;
    async function* entries() {
      for (; read < 20_000; read += 1) yield { key: `k${read % 15_000}`, value: read, ttl: 60 };
    }
    const writing = createClient().setMany(entries(), {
      onProgress: (step) => progress.push(step),
    });
    while (gateway.requests.length < 4) await nextTurn();
    assert.ok(read <= 6000, `${read} read`);
    held.release();
    assert.deepEqual(
      [await writing, progress.at(-1)],
      [20_000, { done: 20_000, resumeAt: 20_000 }],
    );
    assert.deepEqual(
      [(await dataKeys(redis)).length, await redis.run('GET', 'k0')],
      [15_000, '15000'],
    );
  },
);

serverTest(
  'a failure of setMany says how far it came, and closes its source',
  async ({ redis, gateway }) => {
    const client = createClient();
    gateway.otherwise = ({ commands: [words] }) => (words.includes('k2000') ? status(403) : pass);
    let isClosed = false;
    function* endless() {
      try {
        for (let at = 0; ; at += 1) yield { key: `k${at}`, value: at };
      } finally {
        isClosed = true;
      }
    }
    const error = await rejectionOf(client.setMany(endless()));
    assert.deepEqual([error.httpStatus, error.resumeAt, isClosed], [403, 2000, true]);
    assert.equal(error.writtenCount, (await dataKeys(redis)).length);

    const mine = new Error('the file broke off');
    async function* broken() {
      yield* entriesOf(3);
      throw mine;
    }
    assert.equal(await rejectionOf(client.setMany(broken())), mine);
    const bad = await rejectionOf(client.setMany([...entriesOf(3), null, ...entriesOf(3)]));
    for (const { writtenCount, resumeAt } of [mine, bad])
      assert.deepEqual([writtenCount, resumeAt], [3, 3]);
  },
);

serverTest(
  'a source that stalls holds nothing open, and a signal ends the wait',
  async ({ redis }) => {
    const stalling = `async function* () { yield { key: 'k', value: 1 }; await new Promise(() => {}); }`;
    await outputOf(
      `import { createClient } from 'seed-redis-native'; createClient().setMany((${stalling})());`,
    );
    assert.equal(await redis.run('GET', 'k'), '1');
    const signal = AbortSignal.timeout(200);
    const never = { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) };
    assert.equal(await rejectionOf(createClient().setMany(never, { signal })), signal.reason);
  },
);

serverTest(
  'scan retries a page from its cursor, and feeds deleteMany',
  async ({ redis, gateway }) => {
    const client = createClient();
    await client.setMany(entriesOf(3000));
    await redis.run('RPUSH', 'k:list', 1);
    await redis.run('SET', 'other', 1);
    gateway.requests.length = 0;
    gateway.script(pass, reset);
    assert.equal(
      new Set(await all(client.scan({ match: 'k*', type: 'string', count: 500 }))).size,
      3000,
    );
    assert.deepEqual(gateway.requests[1].commands, gateway.requests[2].commands);
    assert.equal(await client.deleteMany(client.scan({ match: 'k*' }, { retries: 0 })), 3001);
    assert.deepEqual(await dataKeys(redis), ['other']);
  },
);

for (const exactlyOnce of [false, true]) {
  onBothTransports(
    `any bytes come back as they went in (exactlyOnce: ${exactlyOnce})`,
    async ({ redis, transport }) => {
      const client = createClient({ transport, exactlyOnce });
      const key = 'a/b c?d=é&%';
      const property = fc.asyncProperty(fc.uint8Array(), async (bytes) => {
        await client.setBytes(key, bytes, { ttl: 60 });
        assert.deepEqual(
          [await client.getBytes(key), await redis.runExactly(['GET', key])],
          Array(2).fill(Buffer.from(bytes)),
        );
      });
      const examples = ['', 'OK', 'T0s=', '\ufeffa'].map((text) => [Buffer.from(text)]);
      await fc.assert(property, {
        seed: 5,
        numRuns: 60,
        examples: [...examples, [Buffer.alloc(3e6, 0xff)]],
      });
      await client.setBytes('view', new DataView(new Uint8Array([1, 255, 3]).buffer, 1, 1));
      assert.deepEqual(
        [await client.getBytes('view'), await client.getBytes('none')],
        [Buffer.from([255]), null],
      );
      assert.ok((await redis.run('TTL', key)) > 0);
    },
  );
}

onBothTransports(
  'a read whose reply is too large is sent once',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'k', JSON.stringify('x'.repeat(60_000)));
    const client = createClient();
    for (const read of [
      () => client.get('k'),
      () => client.getMany(['k']),
      () => client.command(['GET', 'k']),
      () => client.pipeline([['GET', 'k']]),
    ]) {
      gateway.requests.length = 0;
      await assert.rejects(read(), /max request size exceeded/);
      assert.equal(gateway.requests.length, 1);
    }
  },
  { profile: 'upstash', maxBytes: 50_000 },
);

onBothTransports('an aborted deleteMany stops a scan that finds nothing', async ({ gateway }) => {
  const [client, controller, held] = [createClient(), new AbortController(), gate(emptyPage)];
  gateway.script(emptyPage, held);
  gateway.otherwise = () => emptyPage;
  const keys = client.scan();
  const deleted = rejectionOf(client.deleteMany(keys, { signal: controller.signal }));
  await held.arrived;
  controller.abort('stop');
  assert.equal(await deleted, 'stop');
  held.release();
  assert.deepEqual(
    [await keys.next(), gateway.requests.length],
    [{ done: true, value: undefined }, 2],
  );
});

serverTest('setMany refuses an expiry that it would ignore', async ({ redis }) => {
  const client = createClient();
  const entry = { key: 'k', value: 1 };
  const refusal = { name: 'TypeError', message: /\bttl\b/ };
  await assert.rejects(client.setMany([entry], 60), refusal);
  for (const name of ['ttlMs', 'TTL', 'ttlSeconds', 'EX', 'pxat', 'expiresAt']) {
    await assert.rejects(client.setMany([{ ...entry, [name]: 60 }]), refusal);
  }
  assert.equal(await redis.run('DBSIZE'), 0);
  const lists = [
    [entry],
    [{ ...entry, extra: 1, ttl: undefined }],
    [{ ...entry, ttl: 9, ttlMs: 1 }],
  ];
  assert.deepEqual(await Promise.all(lists.map(client.setMany)), [1, 1, 1]);
});
