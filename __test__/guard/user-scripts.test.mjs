// A user's own scripts under `exactlyOnce` and `{ lock }`.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as lib from 'seed-redis-native';
import { loseReply, pass } from '../support/faults.mjs';
import { commandOn, guardedTest, namesSent, serverTest, warningsIn } from '../support/harness.mjs';
import { hashOf } from '../../lib/testing/scripts.js';

const COUNT = "return redis.call('INCR', KEYS[1])";
const SCRIPTS = [
  '',
  'return 3.99',
  'return -3.99',
  'return 2^53 + 2',
  'return true',
  'return false',
  'return { 1, 2, nil, 4 }',
  "return { 1, { 'é', { true, false } }, {}, 1.5, a = 1 }",
  'return { KEYS[1], ARGV[1], #KEYS, #ARGV }',
  'return 1, 2',
  "return redis.status_reply('FINE')",
  "return redis.error_reply('MINE went wrong')",
  "return redis.pcall('LPOP', KEYS[1])",
  "redis.call('LPOP', KEYS[1])",
  "error('plain')",
  "error({ err = 'OWN table' })",
  'return missing_global',
  'return scripts',
  'return calls',
  "return redis.call('NOSUCH')",
  "redis.setresp(3) return redis.call('HGETALL', 'none')",
  "return cjson.decode('[1,2]')",
  'return 1 -- a comment',
].map((text) => `redis.call('INCR', KEYS[1]) ${text}`);
const ODD_SCRIPTS = [
  `#!lua\n${COUNT}`,
  `#!lua flags=allow-key-locking\n${COUNT}`,
  `#!lua flags=no-writes\n${COUNT}`,
  `#!lua flags=nonsense\n${COUNT}`,
  `${COUNT} end`,
  `${COUNT} --[[ never closed`,
  'return 1 end, function () return 2',
  'return { _G.KEYS[1], _G.ARGV[1] }',
  "return loadstring('return KEYS[1]')()",
  "return redis.call('SELECT', 1)",
];

/** Without the script's hash and the line, and the words that each server puts around a message. */
const plain = (error) =>
  error
    .replace('ERR Error running script: ', 'ERR ')
    .replace(/ script: (\w{40}, )?on @.*/, '')
    .replaceAll(/user_script:\d+/g, '');

for (const profile of ['upstash', 'redis']) {
  serverTest(
    `a guarded script gives what it gives alone (${profile})`,
    async ({ redis, gateway }) => {
      const run = async (script, exactlyOnce, fault) => {
        await redis.run('DEL', 'n', 'm');
        const command = ['EVAL', script, 1, 'n', 'argument'];
        gateway.script(fault);
        const alone = await commandOn(gateway)(command, { exactlyOnce }).catch(
          ({ redisError }) => ({ error: redisError }),
        );
        gateway.script(fault);
        const list = await lib.redisPipeline([['INCR', 'm'], command, ['INCR', 'm']], {
          exactlyOnce,
          keepErrors: true,
        });
        const entries = [alone, ...list].map(({ result, error }) =>
          error ? [plain(error)] : { result },
        );
        return [entries, await redis.run('MGET', 'n', 'm')];
      };
      for (const script of [...SCRIPTS, ...ODD_SCRIPTS]) {
        const expected = await run(script, false, pass);
        assert.deepEqual(await run(script, true, pass), expected, script);
        if (SCRIPTS.includes(script))
          assert.deepEqual(await run(script, true, loseReply), expected, script);
      }
    },
    { profile },
  );
}

serverTest("a script's error that is not text leaves the guard on", async ({ gateway }) => {
  const client = lib.createClient();
  await assert.rejects(client.command(['EVAL', 'error({ err = 5 })', 0]), /"5 script/);
  gateway.script(loseReply);
  assert.deepEqual(await client.command(['INCR', 'n']), { result: 1 });
});

guardedTest('a script gets key locking only if it asks for it', async ({ gateway }) => {
  for (const shebang of ['', '#!lua flags=allow-key-locking\n']) {
    await commandOn(gateway)(['EVAL', shebang + COUNT, 1, 'n']);
    assert.ok(gateway.requests.at(-1).commands[0][1].startsWith(`${shebang}local scripts`));
  }
});

guardedTest(
  'an EVALSHA of a script that was sent is guarded, and needs no cache',
  async ({ redis, gateway, transport }) => {
    const [evaluated, loaded] = ['evaluated', 'loaded'].map(
      (how) => `${COUNT} -- ${how} ${transport}`,
    );
    await commandOn(gateway)(['EVAL', evaluated, 1, 'n'], { exactlyOnce: false });
    await commandOn(gateway)(['SCRIPT', 'LOAD', loaded]);
    await redis.run('SCRIPT', 'FLUSH');
    for (const [at, script] of [evaluated, loaded].entries()) {
      gateway.script(loseReply);
      assert.deepEqual(await commandOn(gateway)(['EVALSHA', hashOf(script), 1, 'n']), {
        result: at + 2,
      });
    }
    const read = `return 7 -- ${transport}`;
    await commandOn(gateway)(['EVAL', read, 0]);
    assert.deepEqual(await commandOn(gateway)(['EVALSHA_RO', hashOf(read), 0]), { result: 7 });
  },
);

guardedTest(
  'any other EVALSHA goes as it is, after a warning',
  async ({ redis, gateway, logs }) => {
    const hash = await redis.run('SCRIPT', 'LOAD', `${COUNT} -- by another process`);
    gateway.script(loseReply);
    await assert.rejects(commandOn(gateway)(['EVALSHA', hash, 1, 'n']), { mayHaveRun: true });
    assert.deepEqual(gateway.requests[0].commands, [['EVALSHA', hash, 1, 'n']]);
    assert.match(warningsIn(logs)[0], /for an EVALSHA whose script this process has not sent/);
  },
);

serverTest('a script with a lock runs only while the lock is held', async ({ redis, gateway }) => {
  await lib.withLock('d', async (lock) => {
    const count = () => commandOn(gateway)(['EVAL', COUNT, 1, 'n'], { lock });
    await count();
    await redis.run('SET', 'seed-lock:d', 'other');
    await assert.rejects(count(), { name: 'LockLostError' });
  });
  assert.deepEqual([await redis.run('GET', 'n'), namesSent(gateway).includes('GET')], ['1', false]);
});

/** Sends a script and a counter in one request, whose reply is lost. */
async function joinedWith(script, gateway) {
  const client = lib.createClient();
  await client.set('ready', 1);
  gateway.script(loseReply);
  const calls = [
    ['EVAL', script, 0],
    ['INCR', 'joined'],
  ].map((it) => client.command(it));
  const [, counter] = await Promise.allSettled(calls);
  assert.deepEqual(counter.value, { result: 1 });
}

for (const database of [0, 3]) {
  serverTest(
    `a script that selects another database leaves other calls in database ${database}`,
    async ({ redis, gateway }) => {
      await redis.run('SELECT', database);
      await joinedWith("redis.call('SEL' .. 'ECT', 1) redis.call('INCR', 'own')", gateway);
      assert.deepEqual(await redis.run('MGET', 'joined', 'own'), ['1', null]);
      await redis.run('SELECT', 1);
      assert.deepEqual(
        [await redis.run('KEYS', '*'), await redis.run('GET', 'own')],
        [['own'], '1'],
      );
    },
    { profile: 'redis' },
  );
}

serverTest(
  "a script's replication mode does not reach other calls, or the record",
  async ({ redis, gateway }) => {
    await redis.run('CONFIG', 'SET', 'appendonly', 'yes', 'appendfsync', 'always');
    while (/aof_rewrite_(in_progress|scheduled):1/.test(await redis.run('INFO'))) await sleep(10);
    await joinedWith("redis.set_repl(redis.REPL_NONE) redis.call('SET', 'own', 1)", gateway);
    const folder = join(dirname(redis.path), 'appendonlydir');
    const log = readdirSync(folder)
      .map((file) => readFileSync(join(folder, file), 'latin1'))
      .join();
    assert.deepEqual(
      [/joined/.test(log), /:t:t:n0:f:e:t:n0:n1:/.test(log), /\nown\r/.test(log)],
      [true, true, false],
    );
  },
  { profile: 'redis' },
);

serverTest('a script that assigns to a global changes nothing for other calls', ({ gateway }) =>
  joinedWith('type, unpack, redis = nil', gateway),
);
