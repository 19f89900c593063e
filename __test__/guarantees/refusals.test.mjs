// How a failure is judged: what is retried, and what may have run.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import {
  loseReply,
  refuse,
  refuseSome,
  reset,
  stall,
  status,
  throttle,
} from '../support/faults.mjs';
import {
  commandOn,
  commands,
  namesSent,
  onBothTransports,
  rejectionOf,
} from '../support/harness.mjs';

const TEMPORARY = [
  "READONLY You can't write against a read only replica.",
  'BUSY Redis is busy running a script.',
  'LOADING Redis is loading the dataset in memory',
  'TRYAGAIN Multiple keys request during rehashing of slot',
  'MASTERDOWN Link with MASTER is down',
  'ERR max concurrent connections exceeded',
  'DB connection refused',
  'Your database has been temporarily rate-limited',
];
const [READONLY] = TEMPORARY;
const resultsOf = (entries) => entries.map(({ result }) => result);

onBothTransports('every helper retries a temporary refusal', async ({ redis, gateway }) => {
  for (const fault of TEMPORARY.flatMap((text) => [refuse(text, 400), refuse(text, 200)])) {
    await redis.run('FLUSHALL');
    for (const [call, expected] of [
      [() => lib.writeExtraKey('k', 1, 60), undefined],
      [() => lib.writeExtraKeys([{ key: 'b', data: 1, ttl: 60 }]), undefined],
      [() => lib.writeSeedMeta('k', 1), true],
      [() => lib.readCanonicalValue('k'), 1],
      [() => lib.extendExistingTtl('k'), true],
      [() => commandOn(gateway)('INCR n'), { result: 1 }],
      [() => lib.redisPipeline(commands('INCR n'), { atomic: true }), [{ result: 2 }]],
      [async () => (await lib.acquireLockSafely('d', 'run', 60_000)).locked, true],
    ]) {
      gateway.script(fault);
      assert.deepEqual(await call(), expected, String(call));
    }
  }
});

onBothTransports(
  "a pipeline's refused entry is retried without its neighbours",
  async ({ redis, gateway }) => {
    const second = (text) => refuseSome((_, at) => at === 1, text);
    for (const [round, text] of TEMPORARY.entries()) {
      gateway.script(second(text));
      const entries = await lib.redisPipeline(commands('INCR a', 'INCR b', 'INCR c'));
      assert.deepEqual(resultsOf(entries), Array(3).fill(round + 1));
      assert.deepEqual(gateway.requests.at(-1).commands, commands('INCR b'));
    }
    gateway.script(second(READONLY));
    assert.equal(await lib.extendExistingTtl(['a', 'b'], 9000), true);
    assert.ok((await redis.run('TTL', 'b')) > 8000);
  },
);

onBothTransports(
  'a retried entry never overtakes a later command on its key',
  async ({ redis, gateway }) => {
    const first = refuseSome((_, at) => at === 0, READONLY);
    gateway.script(first);
    await lib.redisPipeline(commands('SET k 1', 'SET k 2'));
    assert.equal(await redis.run('GET', 'k'), '2');

    gateway.script(first);
    const error = await rejectionOf(lib.redisPipeline(commands('RPUSH q 1', 'RPUSH q 2')));
    assert.deepEqual(error.results, [{ error: READONLY }, { result: 1 }]);
  },
);

onBothTransports('words inside a message decide nothing', async ({ gateway }) => {
  for (const fault of [
    refuse('DatabaseNotFound', 404),
    refuse('upstream: ECONNRESET', 503),
    refuse('fetch failed', 200),
  ]) {
    gateway.otherwise = () => fault;
    const error = await rejectionOf(lib.acquireLockSafely('etimedout', 'run', 1000));
    assert.equal(lib.isTransientRedisError(error), false);
  }
  gateway.otherwise = () => refuse('BUSYKEY Target key name already exists.');
  assert.equal((await rejectionOf(commandOn(gateway)('GET READONLY'))).attempts, 1);
});

onBothTransports(
  "a command's error is permanent as a 500 too",
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'list', 1);
    for (const command of ['GET list', 'PTTL k', 'SET k v EX soon']) {
      await assert.rejects(commandOn(gateway)(command), {
        httpStatus: 500,
        attempts: 1,
        nonRetryable: true,
      });
    }
  },
  { profile: 'proxy' },
);

onBothTransports('idempotent commands are retried after a 503', async ({ gateway }) => {
  for (const command of [
    ...commands(
      'EXPIRE k 90 GT',
      'PFADD h a',
      'GEOADD g 1 2 m',
      'SETBIT b 7 1',
      'DUMP k',
      'ZADD z GT 1 m',
    ),
    ['EVAL_RO', 'return 1', 0],
    ['SCRIPT', 'LOAD', 'return 1'],
  ]) {
    gateway.script(status(503));
    await commandOn(gateway)(command);
  }
  assert.equal(gateway.requests.length, 16);
});

onBothTransports(
  'a request that reads a key and then writes it is not repeated',
  async ({ redis, gateway }) => {
    for (const atomic of [false, true]) {
      await redis.run('RPUSH', 'q', 1);
      gateway.script(loseReply);
      const error = await rejectionOf(
        lib.redisPipeline(commands('LRANGE q 0 -1', 'DEL q'), { atomic }),
      );
      assert.deepEqual([error.unconfirmedCount, error.mayHaveRun], [2, true]);
    }
    assert.deepEqual(namesSent(gateway), ['LRANGE DEL', 'LRANGE DEL']);
  },
);

onBothTransports('an error says whether the command may have run', async ({ gateway }) => {
  const options = { retries: 0, timeoutMs: 200 };
  const calls = [
    () => commandOn(gateway)('INCR n', options),
    () => lib.writeExtraKey('k', 1, 60, null, options),
    () => lib.writeExtraKeys([{ key: 'k', data: 1, ttl: 60 }], options),
    () => lib.redisPipeline(commands('INCR n'), options),
  ];
  for (const [fault, mayHaveRun] of [
    [reset, true],
    [stall, true],
    [status(504), true],
    [status(200, '<html>'), true],
    [throttle('1'), undefined],
    [status(403), undefined],
    [refuse(READONLY), undefined],
  ]) {
    gateway.otherwise = () => fault;
    for (const call of calls) assert.equal((await rejectionOf(call())).mayHaveRun, mayHaveRun);
  }
  gateway.script(reset, status(401));
  assert.equal((await rejectionOf(lib.writeExtraKey('k', 1, 60))).mayHaveRun, true);
});
