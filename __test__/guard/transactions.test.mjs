// Under the guard, a transaction runs whole or not at all.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { loseReply, pass, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  dataKeys,
  guardedTest,
  onBothTransports,
  range,
  rejectionOf,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';
import { upstashWith } from '../support/profiles.mjs';
import { fill, outcomeOf, restrict, withLua } from '../support/restrictions.mjs';
import { withPrelude } from '../support/scripts.mjs';

const atomically = (...lines) => lib.redisPipeline(commands(...lines), { atomic: true });

guardedTest(
  'a transaction runs once, and a malformed one not at all',
  async ({ redis, gateway }) => {
    gateway.script(loseReply, loseReply);
    assert.deepEqual(await lib.redisPipeline(commands('INCR n', 'INCR n'), { atomic: true }), [
      { result: 1 },
      { result: 2 },
    ]);
    await assert.rejects(
      lib.redisPipeline(commands('INCR n', 'INCR'), { atomic: true }),
      /EXECABORT/,
    );
    assert.equal(await redis.run('GET', 'n'), '2');
  },
);

for (const exactlyOnce of [false, true]) {
  onBothTransports(
    `an atomic batch is one request, or nothing (exactlyOnce: ${exactlyOnce})`,
    async ({ redis, gateway }) => {
      const options = { atomic: true, exactlyOnce };
      const entries = (bytes) =>
        range(1500, (at) => ({ key: `k${at}`, data: 'x'.repeat(bytes), ttl: 60 }));
      const tooLarge = await rejectionOf(lib.writeExtraKeys(entries(2000), options));
      assert.deepEqual([tooLarge.httpStatus, tooLarge.writtenKeys], [413, []]);
      await assert.rejects(
        lib.writeExtraKeys(entries(1), { ...options, maxBytes: 1000 }),
        /over maxBytes/,
      );
      assert.deepEqual(await dataKeys(redis), []);

      gateway.requests.length = 0;
      gateway.script(status(503));
      await lib.writeExtraKeys(entries(1000), options);
      assert.deepEqual(
        gateway.requests.map(({ path }) => path),
        Array(2).fill(exactlyOnce ? '/' : '/multi-exec'),
      );
      assert.equal((await dataKeys(redis)).length, 1500);
    },
    { profile: 'upstash', maxBytes: 2e6 },
  );
}

guardedTest(
  'a transaction with a command that the server lacks writes nothing',
  async ({ redis }) => {
    await assert.rejects(
      lib.redisPipeline(commands('SET a 1', 'JSON.SET j $ 1'), { atomic: true }),
      /EXECABORT/,
    );
    assert.deepEqual(await dataKeys(redis), []);
  },
);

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

const withAclCheck = (check) =>
  withPrelude(`local redis = { call = redis.call, pcall = redis.pcall, acl_check_cmd = ${check} }`);
const withoutAcls = (redis) => ({
  runExactly: (words) =>
    words[0] === 'ACL'
      ? Promise.reject(new Error("ERR Command is not available: 'ACL'"))
      : withAclCheck('nil')(redis).runExactly(words),
});

for (const [server, wrap] of Object.entries({
  'has no acl_check_cmd': withAclCheck('nil'),
  'has an acl_check_cmd that only raises': withAclCheck("function () error('no') end"),
  'has an acl_check_cmd that allows nothing': withAclCheck('function () end'),
  'has no ACLs either': withoutAcls,
})) {
  serverTest(
    `a mixed transaction with a lock outlasts a lost reply on a server that ${server}`,
    async ({ redis, gateway }) => {
      const client = lib.createClient({ retries: 9 });
      await redis.run('RPUSH', 'q', 'a', 'b', 'c');
      await client.withLock('d', async (lock) => {
        const transact = (...lines) => client.pipeline(commands(...lines), { atomic: true, lock });
        gateway.otherwise = () => (gateway.requests.length % 2 ? loseReply : pass);
        for (const result of [1, 2]) {
          const entries = await transact('HINCRBY h f 1', 'LTRIM q 1 -1');
          assert.deepEqual(entries, [{ result }, { result: 'OK' }]);
        }
        gateway.otherwise = () => pass;
        for (const wrong of ['LTRIMM q 1 -1', 'LTRIM q 1', 'XGROUP CREATE q', 'JSON.SET j $ 1']) {
          await assert.rejects(transact('HINCRBY h f 1', wrong), /transaction with/);
          await assert.rejects(atomically('HINCRBY h f 1', wrong), /EXECABORT/);
        }
      });
      assert.deepEqual([await redis.run('HGET', 'h', 'f'), await redis.run('LLEN', 'q')], ['2', 1]);
      assert.ok(gateway.requests.every((it) => it.commands.every(([name]) => name !== 'COMMAND')));
    },
    { profile: upstashWith(wrap) },
  );
}
