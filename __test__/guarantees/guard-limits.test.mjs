// The guard on servers that are full, restricted or unlike Redis, and what it costs.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { late, loseReply, pass, refuse, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  dataKeys,
  guardedTest,
  isGuarded,
  namesSent,
  range,
  rejectionOf,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';
import { PROFILES, upstashWith } from '../support/profiles.mjs';
import { interceptCommands, withPrelude } from '../support/scripts.mjs';

const atomically = (...lines) => lib.redisPipeline(commands(...lines), { atomic: true });
const fill = (redis) => redis.run('CONFIG', 'SET', 'maxmemory', 1);
const restrict = (redis, ...rules) => redis.run('ACL', 'SETUSER', 'default', ...rules);
const withLua = (lua) => ({ profile: upstashWith(withPrelude(lua)) });
const outcomeOf = (promise) =>
  promise.then(
    ({ result }) => result,
    ({ redisError }) => redisError.split(' ')[0],
  );

async function recordBytes(redis) {
  const keys = await redis.run('KEYS', 'seed-guard:*');
  const lengths = await Promise.all(keys.map((key) => redis.run('STRLEN', key)));
  return lengths.reduce((sum, length) => sum + length, 0);
}

for (const profile of ['upstash', 'redis']) {
  guardedTest(
    `a full Redis runs none of a transaction, and of joined calls only the DEL (${profile})`,
    async ({ redis, gateway }) => {
      await redis.run('SET', 'old', 1);
      await fill(redis);
      assert.match(
        (await rejectionOf(atomically('SET new 1', 'DEL old'))).redisError,
        /EXECABORT|OOM/,
      );
      assert.deepEqual(await dataKeys(redis), ['old']);

      const send = (line) => outcomeOf(commandOn(gateway)(line, { autoPipeline: true }));
      const outcomes = await Promise.all(
        ['DEL old', ...range(50, (at) => `SET k${at} 1`)].map(send),
      );
      assert.deepEqual([outcomes, await dataKeys(redis)], [[1, ...Array(50).fill('OOM')], []]);
    },
    { profile },
  );
}

guardedTest('a transaction that a MULTI would refuse runs nothing', async ({ redis }) => {
  await restrict(redis, '-lpush', '-sort');
  for (const refused of ['LPUSH q 1', 'XGROUP CREATE x', 'SORT q STORE r']) {
    await assert.rejects(atomically('SET a 1', refused, 'SET b 1'), /EXECABORT/);
    assert.deepEqual(await dataKeys(redis), [], refused);
  }
});

guardedTest(
  'a script that cannot look first sends a mixed transaction as a real one',
  async ({ redis, gateway, logs }) => {
    await restrict(redis, '-lpush');
    await assert.rejects(atomically('SET a 1', 'LPUSH q 1'), /EXECABORT/);
    assert.deepEqual([await dataKeys(redis), gateway.requests.at(-1).path], [[], '/multi-exec']);
    assert.match(warningsIn(logs)[0], /for a transaction with/);
    gateway.script(loseReply);
    assert.deepEqual(await atomically('INCR n', 'INCR n'), [{ result: 1 }, { result: 2 }]);
  },
  withLua(
    'local redis = { call = redis.call, pcall = redis.pcall, error_reply = redis.error_reply }',
  ),
);

const REFUSES_SET = interceptCommands(`function (real, name, ...)
  return name == 'SET' and { err = 'ERR DB capacity quota exceeded' } or real.pcall(name, ...) end`);
for (const [server, prepare, options] of [
  ['an ACL', (redis) => restrict(redis, '-set')],
  ['a full Redis', fill],
  ['a full Upstash', () => {}, withLua(REFUSES_SET)],
]) {
  guardedTest(
    `with no record a pop still runs at most once (${server})`,
    async ({ redis, gateway, logs }) => {
      await redis.run('RPUSH', 'q', 'a', 'b', 'c');
      await prepare(redis);
      gateway.script(loseReply);
      gateway.otherwise = (request) => (isGuarded(request) ? pass : loseReply);
      const error = await rejectionOf(commandOn(gateway)('LPOP q'));
      assert.equal(error.mayHaveRun, true);
      assert.ok((await redis.run('LLEN', 'q')) >= 2);

      gateway.otherwise = () => pass;
      const next = await redis.run('LINDEX', 'q', 0);
      assert.deepEqual(await commandOn(gateway)('LPOP q'), { result: next });
      assert.match(warningsIn(logs)[0], /will not store its records/);
    },
    options,
  );
}

guardedTest(
  'a write whose results could not be recorded is never run again',
  async ({ redis, gateway }) => {
    gateway.script(loseReply);
    await assert.rejects(commandOn(gateway)('INCR n'), { mayHaveRun: true, nonRetryable: true });
    assert.equal(await redis.run('GET', 'n'), '1');
  },
  withLua(
    interceptCommands(`function (real, name, key, value, ...)
      if name == 'SET' and string.find(value, ':.') then error('too long') end
      if value then return real.pcall(name, key, value, ...) end
      return real.pcall(name, key) end`),
  ),
);

for (const fault of [
  refuse('token retrieval failed', 503),
  status(429, { error: 'your subscription allows no lua script now' }, { 'Retry-After': '7' }),
]) {
  guardedTest("a gateway's words do not turn the guard off", async ({ gateway, logs }) => {
    gateway.script(fault, loseReply);
    assert.deepEqual(await commandOn(gateway)('INCR n'), { result: 1 });
    assert.deepEqual([warningsIn(logs), gateway.requests.every(isGuarded)], [[], true]);
    assert.match(logs[0], /in 1000ms.*HTTP 503|in 7000ms.*HTTP 429/);
  });
}

guardedTest('a forbidden key fails only its call', async ({ redis, gateway, logs }) => {
  await restrict(redis, 'resetkeys', '~seed-guard:*', '~open*');
  const send = (line) => outcomeOf(commandOn(gateway)(line, { autoPipeline: true }));
  const outcomes = await Promise.all(['INCR open1', 'INCR secret', 'INCR open2'].map(send));
  gateway.script(loseReply);
  assert.deepEqual(
    [outcomes, await send('INCR open1'), warningsIn(logs)],
    [[1, 'NOPERM', 1], 2, []],
  );
});

guardedTest('a retry of joined calls copies no records', async ({ redis, gateway }) => {
  const value = 'x'.repeat(5000);
  await redis.run('MSET', ...range(100, (at) => [`k${at}`, value]).flat());
  gateway.script(async ({ run }) => void (await run()));
  const options = { autoPipeline: true, timeoutMs: 1500 };
  const entries = await Promise.all(
    range(100, (at) => commandOn(gateway)(`GETEX k${at} EX 99`, options)),
  );
  assert.ok(entries.every(({ result }) => result === value) && gateway.requests.length > 1);
  assert.ok((await recordBytes(redis)) < 1.1 * 100 * value.length);
});

guardedTest(
  'writes in series share one record, and send only a hash',
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'q', 'popped');
    await commandOn(gateway)('LPOP q');
    for (let at = 0; at < 200; at += 1) await lib.writeExtraKey('quotes:v1', { at }, 60);
    assert.equal(await redis.run('DBSIZE'), 2);
    assert.doesNotMatch(
      await redis.run('GET', (await redis.run('KEYS', 'seed-guard:*'))[0]),
      /popped/,
    );
    assert.deepEqual(namesSent(gateway), ['EVAL', ...Array(200).fill('EVALSHA')]);
    assert.ok(gateway.requests.at(-1).bytes < 600);
  },
);

guardedTest(
  'an emptied script cache costs one request, and no attempt',
  async ({ redis, gateway }) => {
    await commandOn(gateway)('INCR n');
    await redis.run('SCRIPT', 'FLUSH');
    assert.deepEqual(await commandOn(gateway)('INCR n', { retries: 0 }), { result: 2 });
    assert.deepEqual(namesSent(gateway), ['EVAL', 'EVALSHA', 'EVAL']);
  },
);

guardedTest(
  'the guard needs no library of Redis, and no long unpack',
  async ({ redis, gateway }) => {
    gateway.otherwise = (request) =>
      gateway.requests.filter(isGuarded)[0] === request ? loseReply : pass;
    const send = (words) => outcomeOf(commandOn(gateway)(words, { autoPipeline: true }));
    assert.deepEqual(
      await Promise.all(['INCR n', ['SADD', 's', ...range(6000)]].map(send)),
      [1, 6000],
    );
    assert.equal(await redis.run('GET', 'n'), '1');
  },
  withLua(`local cmsgpack, cjson, struct, bit
    local unpack = function (list, from, to)
      if (to or #list) - (from or 1) >= 5100 then error('registry overflow') end
      return unpack(list, from, to)
    end`),
);

guardedTest(
  'results that fit one by one pass, though together they do not',
  async ({ redis }) => {
    const value = 'x'.repeat(8000);
    await redis.run('SET', 'k', value);
    const entries = await lib.redisPipeline(commands(...Array(4).fill('GET k'), 'INCR n'), {
      retries: 0,
    });
    assert.deepEqual(entries, [...range(4, () => ({ result: value })), { result: 1 }]);
  },
  {
    profile: {
      async execute(redis, request) {
        const [code, body] = await PROFILES.upstash.execute(redis, request);
        const fits = [JSON.parse(body)]
          .flat()
          .every((entry) => JSON.stringify(entry).length < 20_000);
        return fits ? [code, body] : [200, { error: 'ERR max request size exceeded' }];
      },
    },
  },
);

guardedTest(
  'reads are not guarded, and what waits goes outside the script',
  async ({ gateway }) => {
    const reads = `SEARCH.QUERY SEARCH.COUNT SEARCH.AGGREGATE SEARCH.DESCRIBE SEARCH.LISTALIASES
    SEARCH.LISTINDEXES JSON.ARRINDEX JSON.RESP JSON.DEBUG HEXPIRETIME HPEXPIRETIME DIGEST MEMORY PUBSUB`;
    gateway.otherwise = () => status(503);
    for (const [names, attempts] of [
      [reads, 3],
      ['SEARCH.WAITINDEXING SEARCH.REINDEX WAITAOF', 1],
    ]) {
      for (const name of names.split(/\s+/)) {
        await assert.rejects(commandOn(gateway)([name, 'USAGE', 'k', 0]), { attempts });
        assert.equal(namesSent(gateway).at(-1), name);
      }
    }
  },
);

guardedTest('it locks keys wherever it knows them all', async ({ redis, gateway }) => {
  const locksKeys = async (line) => {
    await redis.run('SCRIPT', 'FLUSH');
    await commandOn(gateway)(line);
    return gateway.requests.at(-1).commands[0][1].startsWith('#!lua flags=allow-key-locking\n');
  };
  for (const [line, expected] of [
    ['MSET a 1 b 2', true],
    ['BITOP AND c a b', true],
    ['SORT q BY weight:* STORE r', false],
    ['FLUSHDB', false],
  ]) {
    assert.equal(await locksKeys(line), expected, line);
  }
  const undeclared = "#!lua flags=allow-key-locking\nreturn redis.call('GET', 'a')";
  await assert.rejects(commandOn(gateway)(['EVAL', undeclared, 0]), /undeclared key/);
});

guardedTest(
  'a refusal of key locking costs one request, once, and keeps the guard',
  async ({ gateway, logs }) => {
    await commandOn(gateway)('INCR n', { retries: 0 });
    gateway.script(loseReply);
    assert.deepEqual(await commandOn(gateway)('INCR n'), { result: 2 });
    assert.deepEqual(
      [namesSent(gateway), warningsIn(logs)],
      [['EVAL', 'EVAL', 'EVALSHA', 'EVALSHA'], []],
    );
  },
  { profile: 'redis' },
);

serverTest(
  "a stall costs no timeout, though the server refuses the hedge's flag or hash",
  async ({ redis, gateway }) => {
    lib.configure({ exactlyOnce: true, hedgeAfterMs: 50, timeoutMs: Infinity });
    for (const count of [1, 2]) {
      const stalled = late();
      gateway.script(stalled);
      assert.deepEqual(await commandOn(gateway)('INCR n'), { result: count });
      await stalled.land();
      assert.equal(await redis.run('GET', 'n'), String(count));
      await redis.run('SCRIPT', 'FLUSH');
    }
  },
  { profile: 'redis', timeout: 20_000 },
);

serverTest('a run knows its own lock after it had to leave the guard', async ({ gateway }) => {
  lib.configure({ exactlyOnce: true, hedgeAfterMs: 50, timeoutMs: 400 });
  gateway.script(
    ({ run }) => run(),
    refuse("OOM command not allowed when used memory > 'maxmemory'."),
  );
  assert.equal((await lib.acquireLockSafely('d', 'run', 60_000)).locked, true);
  assert.ok(namesSent(gateway).includes('SET'));
});
