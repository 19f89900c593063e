import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { gate, late, loseReply, pass, refuse, stall, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  dataKeys,
  guardedTest,
  namesSent,
  onBothTransports,
  range,
  rejectionOf,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';

const write = (key, data, options) => lib.writeExtraKey(key, data, 60, null, options);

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

guardedTest(
  'a request that was given up changes nothing after a later write',
  async ({ redis, gateway }) => {
    const aborting = (fault) => {
      const controller = new AbortController();
      void fault.arrived.then(() => controller.abort());
      return { signal: controller.signal };
    };
    for (const [name, fault, optionsFor] of [
      ['timed out, then retried', late(), () => ({ timeoutMs: 300 })],
      ['504, then retried', late(status(504)), () => ({})],
      ['failed for good', late(status(504)), () => ({ retries: 0 })],
      ['deadline', late(), () => ({ deadlineMs: 300 })],
      ['aborted', late(), aborting],
      ['lost to its hedge', late(), () => ({ hedgeAfterMs: 50, timeoutMs: 1e9 })],
    ]) {
      gateway.script(fault);
      await write('k', 'old', optionsFor(fault)).catch(() => {});
      await write('k', 'new');
      await fault.land();
      assert.equal(await redis.run('GET', 'k'), '"new"', name);
    }
  },
);

guardedTest(
  'a released lock and a deleted key stay gone, and a TTL stays long',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'kept', 1);
    const faults = range(3, () => late(status(504)));
    gateway.script(...faults);
    lib.configure({ retries: 0 });
    await rejectionOf(lib.acquireLock('d', 'run', 60_000));
    await rejectionOf(lib.atomicPublish('k', 1, null, 60, { staging: false }));
    await lib.extendExistingTtl('kept', 5);
    await lib.releaseLock('d', 'run');
    for (const fault of faults) await fault.land();
    assert.deepEqual([await dataKeys(redis), await redis.run('TTL', 'kept')], [['kept'], -1]);
  },
);

guardedTest(
  'a request that is still awaited is not cancelled by a later one',
  async ({ redis, gateway }) => {
    const slow = gate();
    gateway.script(slow);
    const pending = commandOn(gateway)('INCR n');
    await slow.arrived;
    await write('other', 1);
    slow.release();
    assert.deepEqual(
      [await pending, gateway.requests.length, await redis.run('GET', 'n')],
      [{ result: 1 }, 2, '1'],
    );
  },
);

guardedTest(
  'an aborted call in a joined request is cancelled, and its neighbour runs once',
  async ({ redis, gateway }) => {
    lib.configure({ autoPipeline: true, retries: 0 });
    const [held, controller] = [gate(), new AbortController()];
    gateway.script(held);
    const [aborted, neighbour] = [
      rejectionOf(write('k', 'old', { signal: controller.signal })),
      commandOn(gateway)('INCR n'),
    ];
    await held.arrived;
    controller.abort();
    await aborted;
    await write('k', 'new');
    held.release();
    assert.deepEqual(await neighbour, { result: 1 });
    assert.deepEqual(await redis.run('MGET', 'k', 'n'), ['"new"', '1']);
  },
);

guardedTest(
  'every write is hedged, and nothing waits for the slower copy',
  async ({ redis, gateway }) => {
    lib.configure({ hedgeAfterMs: 50, timeoutMs: 1e9, staging: false });
    const slower = [];
    for (const [call, expected] of [
      [() => lib.acquireLock('d', 'run', 60_000), true],
      [async () => (await lib.atomicPublish('k', [1])).recordCount, 1],
      [() => lib.extendExistingTtl('k'), true],
      [() => commandOn(gateway)('INCR n'), { result: 1 }],
      [() => commandOn(gateway)('DEL k'), { result: 1 }],
      [() => lib.releaseLock('d', 'run'), undefined],
    ]) {
      gateway.script(slower[slower.push(late()) - 1]);
      assert.deepEqual(await call(), expected);
    }
    for (const fault of slower) await fault.land();
    assert.deepEqual([await dataKeys(redis), await redis.run('GET', 'n')], [['n'], '1']);
  },
);

serverTest(
  'it costs no round trip and four commands, and its records are small',
  async ({ redis, gateway }) => {
    lib.configure({ exactlyOnce: true });
    const data = 'private'.repeat(100);
    await redis.run('CONFIG', 'RESETSTAT');
    await lib.writeExtraKeys(range(500, (at) => ({ key: `k${at}`, data, ttl: 60 })));
    const stats = [
      ...(await redis.run('INFO', 'commandstats')).matchAll(/cmdstat_(\w+):calls=(\d+)/g),
    ];
    assert.equal(
      stats.reduce((sum, [, , calls]) => sum + Number(calls), 0),
      500 + 4,
    );

    assert.equal(await lib.readCanonicalValue('k0'), data);
    assert.deepEqual(
      [namesSent(gateway), await redis.run('GET', 'k0')],
      [['EVAL', 'GET'], `"${data}"`],
    );
    const records = await redis.run('KEYS', 'seed-guard:*');
    assert.deepEqual([records.length, await redis.run('DBSIZE')], [1, 501]);
    for (const record of records) {
      const ttl = await redis.run('TTL', record);
      assert.ok(ttl > 0 && ttl <= 900);
      assert.doesNotMatch(await redis.run('GET', record), /private/);
    }
  },
);

serverTest('requests stay small after an outage', async ({ gateway }) => {
  lib.configure({ exactlyOnce: true, logger: false });
  await write('k', 1);
  gateway.otherwise = () => status(504);
  await Promise.allSettled(range(1000, (at) => write(`k${at}`, 1)));
  gateway.otherwise = () => pass;
  await write('k', 1);
  assert.ok(gateway.requests.at(-1).bytes < gateway.requests[0].bytes + 20);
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

serverTest("configure takes staging, and a call's own wins", async ({ gateway }) => {
  lib.configure({ staging: false });
  await lib.atomicPublish('k', 1);
  await lib.atomicPublish('k', 1, null, 60, { staging: true });
  assert.deepEqual(namesSent(gateway), ['SET', 'SET', 'SET', 'DEL']);
});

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

serverTest("a client's scan leaves the records out", async ({ redis }) => {
  const client = lib.createClient({ exactlyOnce: true });
  await client.set('k', 1);
  assert.equal(await client.deleteMany(client.scan()), 1);
  assert.equal(
    await client.deleteMany(client.scan({ match: 'seed-guard:*' }), { exactlyOnce: false }),
    1,
  );
  assert.equal(await redis.run('DBSIZE'), 0);
});
