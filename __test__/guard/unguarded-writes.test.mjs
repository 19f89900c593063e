// What is sent without the guard because a server or a script cannot run it, and what holds then.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { loseReply, pass, refuse, stall, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  guardedTest,
  isGuarded,
  namesSent,
  range,
  rejectionOf,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';
import { interceptCommands } from '../support/scripts.mjs';
import { fill, outcomeOf, restrict, withLua } from '../support/restrictions.mjs';

const write = (key, data, options) => lib.writeExtraKey(key, data, 60, null, options);

guardedTest(
  "without scripts there is one warning, and today's rules hold",
  async ({ redis, gateway, logs }) => {
    lib.configure({ retries: 0 });
    await write('large', 'x'.repeat(2 ** 20 - 100));
    await Promise.all(range(5, (at) => write(`k${at}`, at)));
    gateway.requests.length = 0;
    assert.equal(await lib.acquireLock('d', 'run', 60_000), true);
    await lib.releaseLock('d', 'run');
    assert.deepEqual(namesSent(gateway), ['SET', 'GET TTL', 'DEL']);
    gateway.script(loseReply);
    await assert.rejects(commandOn(gateway)('SET n 1 NX', { retries: 2 }), { mayHaveRun: true });
    assert.deepEqual([warningsIn(logs).length, await redis.run('DBSIZE')], [1, 7]);
  },
  { profile: 'proxy' },
);

guardedTest(
  'a refusal of scripts after a lost reply does not run a counter twice',
  async ({ redis, gateway }) => {
    await write('k', 1);
    gateway.script(async (exchange) => {
      await exchange.run();
      await redis.run('ACL', 'SETUSER', 'default', '-eval', '-evalsha');
      exchange.response.destroy();
    });
    assert.equal((await rejectionOf(commandOn(gateway)('INCR n'))).mayHaveRun, true);
    assert.equal(await redis.run('GET', 'n'), '1');
  },
);

guardedTest('what a script cannot run is sent as it is, and named', async ({ gateway, logs }) => {
  const send = commandOn(gateway);
  assert.deepEqual(await send(['RPUSH', 'q', ...range(9000)]), { result: 9000 });
  assert.deepEqual(await send('BLPOP q 1'), { result: ['q', '0'] });
  gateway.script(stall);
  await assert.rejects(send('BLPOP q 1', { timeoutMs: 200, hedgeAfterMs: 10 }), { attempts: 1 });
  assert.deepEqual(namesSent(gateway), ['EVAL', 'BLPOP', 'BLPOP']);
  assert.deepEqual(
    warningsIn(logs).map((line) => /off for (\w+)/.exec(line)[1]),
    ['BLPOP'],
  );
});

guardedTest(
  'a request that is too large only with the script is sent without it',
  async ({ redis, logs }) => {
    await write('k', 'x'.repeat(49_900), { retries: 0 });
    assert.deepEqual([await redis.run('STRLEN', 'k'), warningsIn(logs).length], [49_902, 1]);
  },
  { profile: 'upstash', maxBytes: 50_000 },
);

guardedTest('a refusal of scripts in unknown words fails no call', async ({ gateway, logs }) => {
  gateway.otherwise = ({ commands: [[name]] }) =>
    name === 'EVAL' ? refuse('ERR scripting is disabled', 403) : pass;
  assert.deepEqual(
    [await commandOn(gateway)('INCR n'), warningsIn(logs).length],
    [{ result: 1 }, 1],
  );
});

guardedTest('one forbidden key does not turn the option off', async ({ redis, gateway }) => {
  await redis.run('ACL', 'SETUSER', 'default', 'resetkeys', '~seed-guard:*', '~n');
  await assert.rejects(lib.redisPipeline(commands('INCR secret')), /NOPERM/);
  gateway.script(loseReply);
  assert.deepEqual(await commandOn(gateway)('INCR n'), { result: 1 });
});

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

guardedTest(
  'a TTL extension that runs again without the guard does not repeat a write of its request',
  async ({ redis, gateway }) => {
    // The write must be retried after the extension, so the waits need their real lengths.
    delete process.env.WM_SEED_RETRY_DELAY_MS;
    lib.configure({ autoPipeline: true });
    await write('task', 'new');
    const has = (word, request) => request.commands.flat().includes(word);
    gateway.requests.length = 0;
    gateway.script(async ({ run, response }) => {
      await run();
      await redis.run('SET', 'task', 'done');
      response.destroy();
    });
    gateway.otherwise = (request) =>
      isGuarded(request) && has('EXPIRE', request) ? refuse('OOM command not allowed') : pass;
    await Promise.all([
      lib.extendExistingTtl(['task'], 900, { baseDelayMs: 1 }),
      write('task', 'queued', { baseDelayMs: 1000 }),
    ]);
    assert.ok(['EXPIRE', '"queued"'].every((word) => has(word, gateway.requests[0])));
    assert.ok(namesSent(gateway).includes('EXPIRE'));
    assert.equal(await redis.run('GET', 'task'), 'done');
  },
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
