// With no option set, no write lands late or twice, and a mock gets the plain requests.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import * as lib from 'seed-redis-native';
import { createAuthority } from '../../scripts/certificates.mjs';
import { gate, late, loseReply, pass, refuse, status } from '../support/faults.mjs';
import {
  commands,
  dataKeys,
  isGuarded,
  namesSent,
  onBothTransports,
  outputOf,
  range,
  rejectionOf,
  serverTest,
  startScript,
} from '../support/harness.mjs';
import { upstashWith } from '../support/profiles.mjs';
import { interceptCommands, withPrelude } from '../support/scripts.mjs';

const authority = createAuthority();
const OVER_HTTPS = { tls: authority.issue() };
const runHelpers = (source) =>
  outputOf(
    `import * as lib from 'seed-redis-native'; lib.configure({ logger: false }); ${source}`,
    { NODE_EXTRA_CA_CERTS: authority.file },
  );
/** Answers the next request with a 504, and gives the function that lets it reach Redis. */
function delayNext(gateway) {
  const fault = late(status(504));
  gateway.script(fault);
  return fault.land;
}

serverTest('a late checkpoint does not replace a newer one', async ({ redis, gateway }) => {
  const [client, land] = [lib.createClient(), delayNext(gateway)];
  for (let at = 1; at <= 40; at += 1) await client.set('cursor', at);
  await land();
  assert.equal(await redis.run('GET', 'cursor'), '40');
});

serverTest('a late deleteMany does not wipe a reload', async ({ redis, gateway }) => {
  const [client, land, keys] = [
    lib.createClient(),
    delayNext(gateway),
    range(500, (at) => `k${at}`),
  ];
  await client.deleteMany(keys);
  await client.setMany(keys.map((key) => ({ key, value: 1 })));
  await land();
  assert.equal((await dataKeys(redis)).length, 500);
});

serverTest('a late try at a lock does not lock the next run out', async ({ redis, gateway }) => {
  const land = delayNext(gateway);
  assert.equal((await lib.createClient().withLock('d', () => {})).acquired, true);
  await land();
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest('a lost reply does not change the result of a SADD', async ({ gateway }) => {
  gateway.script(loseReply);
  assert.deepEqual(await lib.createClient().command(['SADD', 's', 'new']), { result: 1 });
});

serverTest(
  'over HTTPS, a late extra key does not replace a newer one',
  async ({ redis, gateway }) => {
    const land = delayNext(gateway);
    await runHelpers(
      `await lib.writeExtraKey('job', 'processing', 60); await lib.writeExtraKey('job', 'done', 60);`,
    );
    await land();
    assert.equal(await redis.run('GET', 'job'), '"done"');
  },
  OVER_HTTPS,
);

/** As Redis 6 has it, in a script and outside one. */
const withoutExpireFlags = upstashWith((redis) => {
  const inScripts = withPrelude(
    interceptCommands(`function (real, ...)
    local name, _, _, flag = ...
    return name == 'EXPIRE' and flag and real.pcall('EXPIRE') or real.pcall(...) end`),
  )(redis);
  return {
    runExactly: (words) =>
      inScripts.runExactly(words[0] === 'EXPIRE' && words[3] ? ['EXPIRE'] : words),
  };
});
for (const [server, profile] of [
  ['Redis 7', 'upstash'],
  ['a server without GT', withoutExpireFlags],
]) {
  serverTest(
    `over HTTPS, an extension shortens no TTL (${server})`,
    async ({ redis }) => {
      await Promise.all(
        commands('SET week 1 EX 604800', 'SET lasting 1', 'SET brief 1 EX 9').map((words) =>
          redis.run(...words),
        ),
      );
      const report = await runHelpers(
        `console.log(JSON.stringify(await lib.extendExistingTtlDetailed(['week', 'lasting', 'brief', 'none'], 600)))`,
      );
      assert.deepEqual(JSON.parse(report), {
        allExtended: false,
        extendedKeys: ['week', 'lasting', 'brief'],
        missingKeys: ['none'],
        unconfirmedKeys: [],
      });
      const [week, lasting, brief] = await Promise.all(
        ['week', 'lasting', 'brief'].map((key) => redis.run('TTL', key)),
      );
      assert.ok(
        week > 600_000 && lasting === -1 && brief > 500 && brief <= 600,
        `${[week, lasting, brief]}`,
      );
    },
    { ...OVER_HTTPS, profile },
  );
}

const PUBLISH_AND_EXTEND = `await lib.atomicPublish('k', 1, null, 9000); await lib.extendExistingTtl('k', 600);`;
const PLAIN_REQUESTS = ['SET', 'SET', 'DEL', 'EXPIRE'];

serverTest(
  'over HTTPS the helpers are safe, and an option that is given wins',
  async ({ redis, gateway }) => {
    await runHelpers(PUBLISH_AND_EXTEND);
    assert.deepEqual(
      [gateway.requests.splice(0).map(isGuarded), (await redis.run('TTL', 'k')) > 8000],
      [[true, true], true],
    );
    for (const settings of [
      `{ exactlyOnce: false, staging: true, neverShorten: false }`,
      `{ transport: 'fetch' }`,
    ]) {
      await runHelpers(`lib.configure(${settings}); ${PUBLISH_AND_EXTEND}`);
      assert.deepEqual(namesSent(gateway), PLAIN_REQUESTS, settings);
      gateway.requests.length = 0;
    }
    await runHelpers(
      `await lib.wrapFetch(fetch)('${gateway.url}/incr/n', { headers: { Authorization: 'Bearer ${gateway.token}' } })`,
    );
    assert.deepEqual(gateway.requests.map(isGuarded), [true]);
  },
  OVER_HTTPS,
);

onBothTransports(
  'a mock on this machine gets the plain requests from the helpers',
  async ({ redis, gateway }) => {
    await lib.atomicPublish('k', 1, null, 9000);
    await lib.extendExistingTtl('k', 600);
    assert.deepEqual(namesSent(gateway), PLAIN_REQUESTS);
    lib.configure({ neverShorten: true });
    await lib.extendExistingTtl('k', 9);
    assert.ok((await redis.run('TTL', 'k')) > 500);
    await lib.extendExistingTtl('k', 9, { neverShorten: false });
    assert.ok((await redis.run('TTL', 'k')) <= 9);
  },
);

onBothTransports('a client is guarded unless it uses fetch', async ({ gateway, transport }) => {
  await lib.createClient({ transport }).set('k', 1);
  assert.deepEqual(gateway.requests.map(isGuarded), [transport === 'native']);
});

onBothTransports(
  'a thousand sets of one key in one tick are a few requests',
  async ({ redis, gateway, transport }) => {
    const client = lib.createClient({ transport });
    await Promise.all(range(1000, (at) => client.set('k', at)));
    assert.deepEqual([await redis.run('GET', 'k'), gateway.requests.length <= 3], ['999', true]);
  },
);

const WIDE = {
  HSET: ['h', ...range(5000, (at) => `f${at % 4500}`)],
  HMSET: ['h2', ...range(5000)],
  HDEL: ['h', ...range(4100, (at) => `f${at}`)],
  SADD: ['s', ...range(9000, (at) => at % 8000)],
  SREM: ['s', ...range(4001)],
  ZADD: ['z', 'GT', 'CH', ...range(6000, (at) => (at % 2 ? `m${at % 5000}` : at / 7))],
  ZREM: ['z', ...range(4001, (at) => `m${at}`)],
  RPUSH: ['q', ...range(9000)],
  LPUSH: ['q', ...range(4001)],
  PFADD: ['p', ...range(4500, (at) => at % 3)],
  GEOADD: ['g', ...range(2000, (at) => [at / 20, at / 40, at]).flat()],
  MSET: range(5000, (at) => `k${at}`),
  DEL: range(4500, (at) => `k${at}`),
  XDEL: ['x', ...range(4001, (at) => `${at}-1`)],
};

serverTest(
  'a wide command runs once, and gives what it gives alone',
  async ({ redis, gateway }) => {
    const wide = Object.entries(WIDE).map(([name, words]) => [name, ...words]);
    const contents = commands(
      'HGETALL h',
      'HLEN h2',
      'SORT s',
      'ZRANGE z 0 -1 WITHSCORES',
      'LRANGE q 0 -1',
      'ZCARD g',
      'EXISTS k4498 k4500',
    );
    const run = async (exactlyOnce, fault) => {
      await redis.run('FLUSHALL');
      gateway.script(fault);
      const entries = await lib.redisPipeline([...wide, ['SADD', 'q', ...range(5000)]], {
        exactlyOnce,
        keepErrors: true,
      });
      const [hash, ...others] = await Promise.all(contents.map((words) => redis.run(...words)));
      return [entries, hash.toSorted(), others];
    };
    assert.deepEqual(await run('auto', loseReply), await run(false, pass));
  },
);

serverTest('a wide command with one bad argument writes nothing', async ({ redis }) => {
  const { command } = lib.createClient();
  for (const last of [['soon', 'm'], ['1e999', 'm'], [1]]) {
    await assert.rejects(
      command(['ZADD', 'z', ...range(6000), ...last]),
      /not a valid float|syntax error/,
    );
  }
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest(
  "a slow wide write does not overwrite the next holder's data",
  async ({ redis, gateway }) => {
    const client = lib.createClient({ logger: false });
    await client.withLock('d', async (lock) => {
      const slow = gate();
      gateway.script(slow);
      const refused = rejectionOf(client.command(['HSET', 'h', ...range(5000)], { lock }));
      await slow.arrived;
      await redis.run('SET', 'seed-lock:d', 'next');
      slow.release();
      assert.equal((await refused).name, 'LockLostError');
    });
    assert.equal(await redis.run('EXISTS', 'h'), 0);
  },
);

onBothTransports('a write that cannot be fenced is refused', async ({ redis, transport }) => {
  const client = lib.createClient({ transport });
  await client.withLock('d', (lock) =>
    assert.rejects(client.command(['BITFIELD', 'b', 'SET', 'u8', 0, 1], { lock }), {
      message: /needs the guard .* BITFIELD/,
      nonRetryable: true,
    }),
  );
  assert.deepEqual(await dataKeys(redis), []);
});

/** Runs the request, and loses its reply and the guard's records. */
const evictAfterRun =
  (redis) =>
  async ({ run, response }) => {
    await run();
    await redis.run('CONFIG', 'SET', 'maxmemory-policy', 'volatile-ttl', 'maxmemory', 1);
    await redis.run('PING');
    await redis.run('CONFIG', 'SET', 'maxmemory', 0);
    response.destroy();
  };

onBothTransports(
  'an evicted record makes no counter run twice',
  async ({ redis, gateway, transport }) => {
    const client = lib.createClient({ transport, exactlyOnce: true });
    for (let call = 0; call < 21; call += 1) {
      gateway.script(evictAfterRun(redis));
      await assert.rejects(client.command(['INCR', 'n']), { mayHaveRun: true, nonRetryable: true });
    }
    assert.equal(await redis.run('GET', 'n'), '21');

    gateway.script(evictAfterRun(redis));
    await client.set('k', 1);
    await client.set('k', 2);
    // The slot still holds the record of the last set, which shows that nothing was evicted since.
    gateway.script(status(503));
    assert.deepEqual(await client.command(['INCR', 'n']), { result: 22 });
  },
);

/** Runs the request, evicts its record, and holds its reply until a hedge has been answered. */
const evictBeforeHedge = (redis, gateway) => async (exchange) => {
  let reply;
  await evictAfterRun(redis)({
    run: async () => (reply = await exchange.run()),
    response: { destroy() {} },
  });
  gateway.otherwise = () => async (hedge) => (await pass(hedge), exchange.send(...reply));
};

serverTest(
  'a hedge does not run a counter whose record was evicted',
  async ({ redis, gateway }) => {
    gateway.script(evictBeforeHedge(redis, gateway));
    assert.deepEqual(await lib.createClient({ hedgeAfterMs: 300 }).command(['INCR', 'n']), {
      result: 1,
    });
    assert.deepEqual([await redis.run('GET', 'n'), gateway.requests.length], ['1', 2]);
  },
);

// If such a hedge stopped halfway, the first value would stand although both calls succeeded.
for (const [name, write] of Object.entries({
  joined: (client) => Promise.all([client.set('k', 1), client.set('k', 2)]),
  pipeline: (client) => client.pipeline(commands('SET k 1', 'SET k 2')),
})) {
  serverTest(
    `a hedge does not repeat two writes to one key after an eviction (${name})`,
    async ({ redis, gateway }) => {
      gateway.script(async (exchange) => {
        const run = async () => {
          const reply = await exchange.run();
          await redis.run('APPEND', 'k', ' and more');
          return reply;
        };
        await evictBeforeHedge(redis, gateway)({ ...exchange, run });
      });
      await write(lib.createClient({ hedgeAfterMs: 300 }));
      assert.deepEqual([await redis.run('GET', 'k'), gateway.requests.length], ['2 and more', 2]);
    },
  );
}

serverTest(
  'a hedge ends the stall of a write on a server that evicts',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'victim', 1, 'EX', 60);
    gateway.script(() => evictAfterRun(redis)({ run() {}, response: { destroy() {} } }));
    const client = lib.createClient({ hedgeAfterMs: 300, retries: 0 });
    await Promise.all([client.set('a', 1), client.set('b', 2)]);
    assert.match(await redis.run('INFO'), /evicted_keys:1/);
    assert.deepEqual([await dataKeys(redis), gateway.requests.length], [['a', 'b'], 2]);
  },
);

serverTest(
  'a write that runs again without the guard does not undo its follower',
  async ({ redis, gateway }) => {
    const client = lib.createClient({ logger: false });
    await client.set('other', 1);
    const [isNoRoom, full] = [
      ({ commands: [words] }) => words.includes('"first"'),
      refuse('OOM command not allowed'),
    ];
    gateway.script(loseReply);
    gateway.otherwise = (request) => (isGuarded(request) && isNoRoom(request) ? full : pass);
    await Promise.all([client.set('k', 'first'), client.set('k', 'second', { baseDelayMs: 2000 })]);
    assert.equal(await redis.run('GET', 'k'), '"second"');
  },
);

serverTest(
  'a process that was frozen does not send on a connection that has closed',
  async ({ redis, gateway }) => {
    const { child, result } = startScript(
      `import { createClient } from 'seed-redis-native';
    const { command } = createClient({ exactlyOnce: false });
    for await (const _ of process.stdin) console.log(await command(['INCR', 'n']).then(() => 'ok', String));`,
    );
    for (let round = 0; round < 150; round += 1) {
      child.kill('SIGSTOP');
      await sleep(3);
      gateway.listener.closeAllConnections();
      child.stdin.write('go');
      await sleep(8);
      child.kill('SIGCONT');
      assert.equal((await once(child.stdout, 'data'))[0], 'ok\n');
    }
    child.stdin.end();
    assert.deepEqual([(await result).code, await redis.run('GET', 'n')], [0, '150']);
  },
);
