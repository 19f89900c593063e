// Under the guard, a write runs once, and a retry gets the first run's results.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { loseReply, pass, refuse, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  guardedTest,
  isGuarded,
  range,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';
import { PROFILES } from '../support/profiles.mjs';
import { interceptCommands } from '../support/scripts.mjs';
import { outcomeOf, withLua } from '../support/restrictions.mjs';

const SCRIPT = [
  ...commands(
    'INCR n',
    'INCRBY big 123456789012345678',
    'HINCRBY h f -9007199254740993',
    'INCRBY mid 123456789012345',
  ),
  ['RPUSH', 'q', 'Zürich 🫶', '', 'OK'],
  ...commands(
    'LPOP q',
    'LPOP q',
    'LRANGE q 0 -1',
    'DEL q',
    'LPOP q',
    'LRANGE q 0 -1',
    'SET k v NX',
    'SET k w NX',
  ),
  ...commands(
    'INCR k',
    'NOSUCH k',
    'INCR',
    'INCRBYFLOAT f 0.1',
    'ZADD z 1.5 m',
    'ZPOPMIN z',
    'TYPE k',
    'INCR n',
  ),
];

serverTest("a retry gives the first run's results exactly", async ({ redis, gateway }) => {
  const alone = async (options, fault) => {
    const entries = [];
    for (const command of SCRIPT) {
      gateway.script(fault);
      const failed = ({ redisError }) => ({ error: redisError });
      entries.push(await commandOn(gateway)(command, options).catch(failed));
    }
    return entries;
  };
  const together = (options, fault) => {
    gateway.script(fault);
    return lib.redisPipeline(SCRIPT, { ...options, keepErrors: true });
  };
  const joined = (options, fault) => {
    gateway.script(fault);
    const send = (command) => commandOn(gateway)(command, { ...options, autoPipeline: true });
    const writes = SCRIPT.filter(([name]) => !/LRANGE|TYPE/.test(name));
    return Promise.all(
      writes.map((command) => send(command).catch(({ redisError }) => redisError)),
    );
  };
  for (const run of [alone, together, joined]) {
    await redis.run('FLUSHALL');
    const expected = await run({}, pass);
    await redis.run('FLUSHALL');
    assert.deepEqual(await run({ exactlyOnce: true }, loseReply), expected, run.name);
    assert.equal(await redis.run('GET', 'n'), '2');
  }
});

guardedTest('a temporary refusal is not recorded for good', async ({ redis, gateway }) => {
  await redis.run('REPLICAOF', '127.0.0.1', 1);
  const recover = async (exchange) => {
    await redis.run('REPLICAOF', 'NO', 'ONE');
    await pass(exchange);
  };
  gateway.script(pass, recover);
  assert.deepEqual(
    [await commandOn(gateway)('INCR n'), gateway.requests.length],
    [{ result: 1 }, 2],
  );
});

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
    local real = unpack
    local unpack = function (list, from, to)
      if (to or #list) - (from or 1) >= 5100 then error('registry overflow') end
      return real(list, from or 1, to or #list)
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
      locksKeys: true,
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

serverTest('a wide bit field is read exactly beside a write', async ({ redis, gateway }) => {
  await redis.run('BITFIELD', 'bits', 'SET', 'i64', 0, '9007199254740993');
  const read = (type) =>
    lib.createClient().pipeline(commands('SET k 1', `BITFIELD_RO bits GET ${type} 0`));
  assert.deepEqual((await read('i64'))[1], { result: [9007199254740993n] });
  assert.deepEqual((await read('u16'))[1], { result: [32] });
  assert.deepEqual(gateway.requests.map(isGuarded), [true, false, true]);
});
