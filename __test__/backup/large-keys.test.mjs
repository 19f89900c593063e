// Keys that take several rows or several requests.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { createClient } from 'seed-redis-native';
import { contentsOf, startTarget, TYPES } from '../support/data-sets.mjs';
import { loseReply, pass, status } from '../support/faults.mjs';
import { all, dataKeys, range, rejectionOf, serverTest } from '../support/harness.mjs';
import { upstashWith } from '../support/profiles.mjs';
import { interceptCommands, withPrelude } from '../support/scripts.mjs';

const onUpstash = { profile: 'upstash' };
const withSmallLimit = { profile: 'upstash', maxBytes: 50_000 };
const elements = (mark) => range(400, (at) => `${mark}${at}`.padEnd(1000));
const piecesOf = (key, ...lists) =>
  lists.map((members, at) => ({
    key,
    type: 'list',
    piece: at + 1,
    last: at === lists.length - 1,
    members,
  }));
const temporaryKeys = async (redis) =>
  (await redis.run('KEYS', '*')).filter((key) => /^seed-guard:\w{17,}$/.test(key));

serverTest(
  'a key of 8 MB is copied under a limit of 10 MB, whatever its type',
  async ({ t, redis }) => {
    const words = range(800, (at) => String(at).padEnd(10_000, 'é'.repeat(at % 2) + 'x'));
    for (const type of ['list', 'zset']) await redis.run(...TYPES[type][0](type, words));
    await redis.run('HSET', 'hash', ...words.flatMap((word, at) => [at, word]));
    await Promise.all(words.map((word) => redis.run('XADD', 'stream', '*', 'field', word)));
    await redis.run('MSET', 'bytes', randomBytes(8e6), 'escapes', '\x01'.repeat(2e6));
    const target = await startTarget(t, onUpstash);
    assert.equal(await createClient(target.credentials).restore(createClient().dump()), 6);
    assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
    assert.ok(target.gateway.requests.every(({ bytes }) => bytes < 2 ** 20));
  },
  onUpstash,
);

serverTest(
  'a server with no limit on replies gives a large string in pieces of text',
  async ({ redis }) => {
    const text = '東'.repeat(3e6);
    await redis.run('SET', 'text', text);
    const rows = await all(createClient().dump());
    assert.ok(rows.length > 10 && rows.map(({ value }) => value).join('') === text);
  },
);

serverTest('20,000 small hashes take few requests each way', async ({ t, redis, gateway }) => {
  await redis.run('EVAL', "for at = 1, 20000 do redis.call('HSET', 'h' .. at, 'n', at) end", 0);
  const target = await startTarget(t, onUpstash);
  assert.equal(await createClient(target.credentials).restore(createClient().dump()), 20_000);
  assert.equal(await target.redis.run('HGET', 'h20000', 'n'), '20000');
  assert.ok(gateway.requests.length < 100 && target.gateway.requests.length < 100);
});

serverTest(
  'a reader sees the old key or the whole new one, while replies are lost',
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'list', 'old');
    const lengths = new Set();
    gateway.otherwise = () => async (exchange) => {
      await (gateway.requests.length % 2 ? loseReply : pass)(exchange);
      lengths.add(await redis.run('LLEN', 'list'));
    };
    const row = { key: 'list', type: 'list', members: elements('a') };
    assert.equal(
      await createClient({ exactlyOnce: false }).restore([row], { maxBytes: 50_000 }),
      1,
    );
    assert.deepEqual([[...lengths], await redis.run('TTL', 'list')], [[1, 400], -1]);
  },
);

serverTest(
  'a restore that stops leaves only keys that expire, and resumes at a first piece',
  async ({ redis, gateway }) => {
    const rows = [
      { key: 'text', value: '1' },
      ...piecesOf('list', ['a'.repeat(999)], ['b'.repeat(999)], ['c']),
    ];
    for (let allowed = 1; allowed < 9; allowed += 1) {
      await redis.run('FLUSHALL');
      const stopAt = gateway.requests.length + allowed;
      gateway.otherwise = () => (gateway.requests.length > stopAt ? status(401) : pass);
      const { resumeAt } = await rejectionOf(
        createClient({ autoPipeline: false }).restore(rows, { maxBytes: 400 }),
      );
      assert.ok(resumeAt <= 1 && !(await dataKeys(redis)).includes('list'));
      for (const key of await temporaryKeys(redis)) assert.ok((await redis.run('TTL', key)) > 0);
    }
    assert.ok((await temporaryKeys(redis)).length > 0);
    gateway.otherwise = () => pass;
    assert.deepEqual(await all(createClient().scan()), ['text']);
  },
);

serverTest('a key with a piece missing is never stored', async ({ redis }) => {
  const { restore } = createClient();
  const [first, second, third] = piecesOf('list', ['a'], ['b'], ['c']);
  for (const [rows, number] of [
    [[second, third], 1],
    [[first, third], 2],
    [[first, { key: 'other', value: '' }, second], 2],
    [[first, second], 3],
  ]) {
    await assert.rejects(restore(rows), {
      message: new RegExp(`piece ${number} of the key list is missing`),
    });
  }
  async function* evicted() {
    await redis.run('FLUSHALL');
    yield first;
    while ((await temporaryKeys(redis)).length === 0);
    await redis.run('DEL', ...(await temporaryKeys(redis)));
    yield* [second, third];
  }
  await assert.rejects(
    restore(evicted()),
    /earlier pieces of the key have expired or were deleted/,
  );
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest(
  'a program may rename and filter rows by their key',
  async ({ redis }) => {
    for (const key of ['a', 'b']) await redis.run('RPUSH', key, ...elements(key));
    const client = createClient();
    const rows = (await all(client.dump())).filter(({ key }) => key === 'b');
    assert.equal(
      await client.restore(
        rows.map((row) => ({ ...row, key: 'c' })),
        { maxBytes: 20_000 },
      ),
      1,
    );
    assert.ok(rows.length > 5);
    assert.deepEqual(await redis.run('LRANGE', 'c', 0, -1), elements('b'));
  },
  withSmallLimit,
);

for (const [name, prepare] of Object.entries({
  'a token that may only read': (redis) =>
    redis.run('ACL', 'SETUSER', 'default', '-@write', '-@scripting'),
  'a database that is over half full': async (redis) => {
    const [, used] = /used_memory:(\d+)/.exec(await redis.run('INFO'));
    await redis.run(
      'CONFIG',
      'SET',
      'maxmemory',
      Math.round(1.8 * used),
      'maxmemory-policy',
      'allkeys-lru',
    );
  },
})) {
  serverTest(
    `with no copy, a large key is read twice, and fails by name if it changes (${name})`,
    async ({ redis, gateway }) => {
      await redis.run('RPUSH', 'list', ...elements('a'));
      await redis.run('ACL', 'SETUSER', 'writer', 'on', 'nopass', 'allkeys', '+@all');
      await prepare(redis);
      const rows = await all(createClient().dump());
      assert.deepEqual(
        rows.flatMap(({ members }) => members),
        elements('a'),
      );
      assert.doesNotMatch(await redis.run('INFO', 'commandstats'), /cmdstat_copy:calls=[1-9]/);

      const asWriter = (...words) =>
        [['AUTH', 'writer', 'x'], words, ['AUTH', 'default', 'x']].map((it) => redis.run(...it));
      gateway.otherwise = () => async (exchange) => {
        await Promise.all(asWriter('LMOVE', 'list', 'list', 'LEFT', 'RIGHT'));
        await pass(exchange);
      };
      await assert.rejects(all(createClient().dump()), {
        message: /^dump of the key list .*--exclude.*changed while it was read/,
      });
    },
    withSmallLimit,
  );
}

serverTest(
  'a token that may touch only its prefix copies large keys',
  async ({ redis }) => {
    await redis.run('ACL', 'SETUSER', 'default', 'resetkeys', '~app:*');
    const { dump, restore } = createClient({ prefix: 'app:' });
    await restore([{ key: 'list', type: 'list', members: elements('a') }], { maxBytes: 20_000 });
    assert.deepEqual(
      (await all(dump())).flatMap(({ members }) => members),
      elements('a'),
    );
    assert.match(await redis.run('INFO', 'commandstats'), /cmdstat_copy:calls=1,/);
  },
  withSmallLimit,
);

serverTest(
  'a dump fails by name if its copy of a key is deleted',
  async ({ redis }) => {
    await redis.run('RPUSH', 'list', ...elements('a'));
    const rows = createClient().dump();
    await rows.next();
    const [copy] = await temporaryKeys(redis);
    assert.ok((await redis.run('TTL', copy)) > 0);
    await redis.run('DEL', copy);
    await assert.rejects(all(rows), /dump of the key list .*its copy expired or was deleted/);
  },
  withSmallLimit,
);

serverTest(
  'a dump that is left deletes its copy',
  async ({ redis }) => {
    await redis.run('RPUSH', 'list', ...elements('a'));
    for await (const _ of createClient().dump()) break;
    while ((await temporaryKeys(redis)).length > 0);
  },
  withSmallLimit,
);

/** A model of two modules: a sorted set stands for a JSON document, and a set for a Bloom filter. */
const withModules = (redis) => {
  const scripted = withPrelude(
    interceptCommands(`function (real, name, key, ...)
      if name == 'JSON.GET' then
        local found = real.pcall('ZRANGE', key, 0, 0)
        return found.err and { err = 'Existing key has wrong Redis type' } or found[1] or false
      end
      if name == 'JSON.SET' then return real.pcall('ZADD', key, 0, (select(2, ...))) end
      if not key then return real.pcall(name) end
      local reply = real.pcall(name, key, ...)
      if name == 'TYPE' then reply.ok = ({ zset = 'ReJSON-RL', set = 'MBbloom--' })[reply.ok] or reply.ok end
      return reply
    end`),
  )(redis);
  const inScript = (words) => ['EVAL', 'return redis.pcall(unpack(ARGV))', 0, ...words];
  return {
    runExactly: (words) =>
      scripted.runExactly(/^(TYPE|JSON\.)/.test(words[0]) ? inScript(words) : words),
  };
};

serverTest(
  "a JSON document and a module's key are copied at any size, or refused by name",
  async ({ t, redis }) => {
    const documents = ['{"a":1}', JSON.stringify(['東'.repeat(400_000)])];
    for (const [at, text] of documents.entries()) await redis.run('ZADD', `json${at}`, 0, text);
    await redis.run('SADD', 'bloom0', 1);
    await redis.run('SADD', 'bloom1', randomBytes(1.2e6));
    await redis.run('MSET', ...range(40, (at) => [`k${at}`, at]).flat());
    const rows = await all(createClient().dump());
    assert.deepEqual(
      rows.find(({ key }) => key === 'json0'),
      { key: 'json0', type: 'json', value: documents[0] },
    );
    assert.equal(
      rows
        .filter(({ key }) => key === 'json1')
        .map(({ value }) => value)
        .join(''),
      documents[1],
    );
    const target = await startTarget(t, { profile: upstashWith(withModules), maxBytes: 2 ** 20 });
    assert.equal(await createClient(target.credentials).restore(rows), 44);
    assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));

    const plain = createClient((await startTarget(t)).credentials);
    await assert.rejects(plain.restore(rows, { match: 'json0' }), {
      message: 'restore of the key json0 needs a server that has JSON.SET',
    });
  },
  { profile: upstashWith(withModules), maxBytes: 2 ** 20 },
);
