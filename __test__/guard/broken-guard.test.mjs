// When a server refuses or breaks the guard, no harmless write fails, and the guard comes back.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as lib from 'seed-redis-native';
import { late, loseReply, pass, refuse, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  dataKeys,
  guardedTest,
  isGuarded,
  isOnGopherLua,
  namesSent,
  range,
  rejectionOf,
  serverTest,
  warningsIn,
} from '../support/harness.mjs';
import { PROFILES, UPSTASH_SAYS, upstashWith } from '../support/profiles.mjs';
import { rewritingScripts } from '../../lib/testing/scripts.js';

const isScript = ([name]) => name.startsWith('EVAL');
const BROKEN = refuse('ERR the interpreter ran out of room');
/** A client on the defaults, and the lines that it logs. */
function loggedClient() {
  const lines = [];
  const keep = (line) => lines.push(line);
  return [lib.createClient({ logger: { log: keep, warn: keep, error: keep } }), lines];
}
/** A server that answers each command that `picks` with `error`. */
const refusing = (picks, error) => ({
  profile: upstashWith((redis) => ({
    runExactly: (words) =>
      picks(words) ? Promise.reject(new Error(error)) : redis.runExactly(words),
  })),
});

for (const [name, refusal] of Object.entries({
  'a 403': status(403, 'Forbidden'),
  'a 403 with words': refuse('Forbidden', 403),
  'a full database': refuse(UPSTASH_SAYS.full),
  "a plan's limit": refuse(UPSTASH_SAYS.overPlan, 403),
  'a budget': refuse(UPSTASH_SAYS.suspended),
})) {
  serverTest(`after ${name} the next call is guarded`, async ({ gateway }) => {
    const [client] = loggedClient();
    gateway.otherwise = () => refusal;
    assert.equal((await rejectionOf(client.command(['INCR', 'n']))).mayHaveRun, undefined);
    gateway.otherwise = () => pass;
    gateway.script(loseReply);
    assert.deepEqual(await client.command(['INCR', 'n']), { result: 1 });
    assert.equal(await client.update('n', (n) => n + 1), 2);
  });
}

serverTest('a single 403 costs a write neither its success nor its guard', async ({ gateway }) => {
  gateway.script(status(403), pass, loseReply);
  assert.deepEqual(await lib.createClient().command(['INCR', 'n']), { result: 1 });
});

serverTest(
  'a job can free space in a full database',
  async ({ redis }) => {
    await redis.run('MSET', 'a', 1, 'b', 1);
    assert.equal(
      await lib.createClient({ exactlyOnce: true, logger: false }).deleteMany(['a', 'b']),
      2,
    );
  },
  refusing((words) => isScript(words) || words[0] === 'SET', UPSTASH_SAYS.full),
);

for (const [name, fault] of Object.entries({
  'answers OK': status(200, { result: 'OK' }),
  'fails the script': BROKEN,
})) {
  serverTest(`a harmless write passes on a server that ${name}`, async ({ redis, gateway }) => {
    const [client, lines] = loggedClient();
    gateway.otherwise = (request) => (isGuarded(request) ? fault : pass);
    await client.set('k', 1, { retries: 0 });
    await client.command(['SADD', 's', 1], { retries: 0 });
    assert.deepEqual(
      [await dataKeys(redis), namesSent(gateway).at(-1), lines],
      [['k', 's'], 'SADD', []],
    );
  });

  serverTest(
    `a counter rejects on a server that ${name}, and the next goes plainly`,
    async ({ gateway }) => {
      const [client] = loggedClient();
      gateway.otherwise = (request) => (isGuarded(request) ? fault : pass);
      await assert.rejects(client.command(['INCR', 'n']), { mayHaveRun: true, attempts: 1 });
      gateway.requests.length = 0;
      assert.deepEqual(
        [await client.command(['INCR', 'n']), namesSent(gateway)],
        [{ result: 1 }, ['INCR']],
      );
    },
  );
}

for (const [name, fault] of Object.entries({
  'a bare 500': status(500),
  'a 500 with words': refuse('Internal error', 500),
  'a lasting 500': refuse('ERR invalid script', 500),
  'a 404': status(404),
  'a 405': status(405),
  'a 422': status(422),
  'a 501': status(501),
  'an empty object': status(200, {}),
})) {
  serverTest(
    `a harmless write passes where any script gets ${name}`,
    async ({ redis, gateway }) => {
      gateway.otherwise = (request) => (request.commands.some(isScript) ? fault : pass);
      await loggedClient()[0].set('k', 1);
      assert.equal(await redis.run('GET', 'k'), '1');
    },
  );
}

serverTest('a replica runs EVAL_RO, and never a script without the guard', async ({ redis }) => {
  await redis.run('SET', 'k', 'v');
  await redis.run('REPLICAOF', '127.0.0.1', 0);
  const [[client], read] = [loggedClient(), ["return redis.call('GET', KEYS[1])", 1, 'k']];
  assert.deepEqual(await client.command(['EVAL_RO', ...read]), { result: 'v' });
  await assert.rejects(client.command(['EVAL', ...read]), /READONLY/);
});

serverTest('a late write does not land after a flush', async ({ redis, gateway }) => {
  const [client] = loggedClient();
  const held = [late(status(504)), late(status(504))];
  gateway.script(...held);
  const setAlone = (key) => rejectionOf(client.set(key, 1, { retries: 0, autoPipeline: false }));
  await Promise.all(['a', 'b'].map(setAlone));
  await client.command(['FLUSHDB']);
  await Promise.all(held.map((request) => request.land()));
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest('a pipeline that discards its own MULTI runs nothing', async ({ redis }) => {
  await loggedClient()[0].pipeline(commands('MULTI', 'INCR n', 'DISCARD'));
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest(
  "a gateway's 500 keeps the guard, on a write's last attempt too",
  async ({ gateway }) => {
    const [client] = loggedClient();
    await client.set('k', 0);
    gateway.script(refuse('Internal error', 500), loseReply);
    assert.deepEqual(await client.command(['INCR', 'n']), { result: 1 });
    gateway.requests.length = 0;
    gateway.otherwise = (request) => (isGuarded(request) ? refuse('Internal error', 500) : pass);
    await assert.rejects(client.set('k', 1), { httpStatus: 500 });
    assert.deepEqual(gateway.requests.map(isGuarded), [true, true, true]);
  },
);

serverTest(
  'a write with a lock and an update never go plainly after a script has run',
  async ({ redis, gateway }) => {
    const [client] = loggedClient();
    await client.withLock('d', async (lock) => {
      gateway.otherwise = (request) => (isScript(request.commands[0]) ? BROKEN : pass);
      await rejectionOf(client.command(['INCR', 'n']));
      await assert.rejects(client.set('k', 1, { lock }), /out of room/);
      await assert.rejects(
        client.update('k', () => 1),
        /out of room/,
      );
      assert.deepEqual(await dataKeys(redis), ['seed-lock:d']);
      gateway.otherwise = () => pass;
      await client.set('k', 1, { lock });
      assert.equal(await client.update('k', (n) => n + 1), 2);
    });
  },
);

for (const [server, options] of Object.entries({
  "worldmonitor's proxy": { profile: 'proxy' },
  'a server with words of its own': refusing(isScript, 'ERR scripting is disabled'),
})) {
  serverTest(
    `on ${server} the default is quiet until a write may land late`,
    async ({ gateway }) => {
      const [client, lines] = loggedClient();
      assert.deepEqual(await client.command(['INCR', 'n']), { result: 1 });
      assert.deepEqual(namesSent(gateway), ['EVAL', 'EVAL EVAL EVALSHA EVAL EXISTS', 'INCR']);
      gateway.requests.length = 0;
      await client.set('k', 1);
      assert.deepEqual([namesSent(gateway), lines], [['SET'], []]);
      gateway.script(status(504), pass, status(504));
      await client.set('k', 2);
      await client.set('k', 3);
      assert.deepEqual(lines, [
        '  WARNING: exactlyOnce is off, because this server refuses its script',
      ]);
    },
    options,
  );
}

guardedTest(
  'without acl_check_cmd, a mixed transaction is guarded',
  async ({ redis, gateway, logs }) => {
    const transact = (...lines) => lib.redisPipeline(commands(...lines), { atomic: true });
    await transact('INCR n', 'EXPIRE n 60');
    gateway.requests.length = 0;
    gateway.script(loseReply);
    assert.deepEqual(await transact('INCR n', 'EXPIRE n 60', 'XGROUP CREATE x g $ MKSTREAM'), [
      { result: 2 },
      { result: 1 },
      { result: 'OK' },
    ]);
    assert.deepEqual([gateway.requests.map(isGuarded), warningsIn(logs)], [[true, true], []]);
    for (const refused of ['NOSUCH k', 'XGROUP CREATE x', 'XGROUP NOSUCH x']) {
      await assert.rejects(transact('INCR n', refused), /EXECABORT/);
    }
    assert.equal(await redis.run('GET', 'n'), '2');
  },
  { profile: 'plain-lua' },
);

guardedTest(
  "a script that does not compile fails alone, in Upstash's words too",
  async () => {
    const entries = await lib.redisPipeline(
      [
        ['INCR', 'n'],
        ['EVAL', 'local local', 0],
        ['INCR', 'n'],
      ],
      { keepErrors: true },
    );
    assert.deepEqual(entries, [{ result: 1 }, { error: UPSTASH_SAYS.notCompiled }, { result: 2 }]);
  },
  refusing(
    (words) => words[0] === 'EVAL' && words[1].includes('local local'),
    UPSTASH_SAYS.notCompiled,
  ),
);

guardedTest(
  'bytes take a few requests on a server that limits URLs and forgets scripts',
  async ({ redis, gateway, transport }) => {
    gateway.otherwise = ({ path }) =>
      path.length > 2000
        ? status(414)
        : async (exchange) => (await redis.run('SCRIPT', 'FLUSH'), pass(exchange));
    await lib
      .createClient({ transport, exactlyOnce: true, retries: 0, logger: false })
      .setBytes('k', Buffer.from([255]));
    assert.deepEqual([await redis.run('STRLEN', 'k'), gateway.requests.length <= 5], [1, true]);
  },
);

/** Stores how many KB the script allocated. */
const measuringMemory = rewritingScripts((script) =>
  script.replace(
    /^(#![^\n]*\n)?([^]*)/,
    (
      _,
      shebang = '',
      body,
    ) => `${shebang}collectgarbage('stop') local before = collectgarbage('count')
    local answer = (function () ${body} end)()
    redis.call('SET', 'allocated', collectgarbage('count') - before) collectgarbage('restart') return answer`,
  ),
);

serverTest(
  "a record's text is joined once",
  async ({ redis, gateway }) => {
    const items = range(50_000, (at) => String(at).padEnd(100, '.'));
    await lib.createClient().command(['RPUSH', 'q', ...items]);
    gateway.script(async (exchange) => {
      await loseReply(exchange);
      gateway.allocatedKb = Number(await redis.run('GET', 'allocated'));
    });
    assert.deepEqual(await lib.createClient().command(['LPOP', 'q', items.length]), {
      result: items,
    });
    assert.ok(
      gateway.allocatedKb > 5000 && gateway.allocatedKb < 50_000,
      `${gateway.allocatedKb} KB`,
    );
  },
  {
    skip: isOnGopherLua && 'gopher-lua does not count its memory',
    profile: {
      execute: (redis, request) => PROFILES.redis.execute(measuringMemory(redis), request),
    },
  },
);

serverTest('a result of 600,000 items is recorded whole', async ({ redis, gateway }) => {
  await Promise.all(range(60, () => redis.run('RPUSH', 'q', ...range(10_000))));
  gateway.script(loseReply);
  const { result } = await lib.createClient().command(['LPOP', 'q', 600_000], { timeoutMs: 1e5 });
  assert.deepEqual([result.length, result.at(-1)], [600_000, '9999']);
});

serverTest(
  'the bill counts every command where Lua has no setresp',
  async () => {
    const client = lib.createClient();
    await client.pipeline([['EVAL', 'return 1', 0], ...range(100, () => ['INCR', 'n'])]);
    assert.equal(client.stats().billedCommands, 104);
  },
  { profile: 'plain-lua' },
);

// In gopher-lua, such a local is lost after any error that `pcall` catches.
test('the guard assigns to no local that its functions share', () => {
  const source = readFileSync(new URL('../../src/protocol/guard.lua', import.meta.url), 'utf8');
  const shared = source
    .match(/(?<=^local )(?!function)[\w, ]+(?= =|$)/gm)
    .flatMap((names) => names.split(', '));
  const assigned = source
    .match(/(?<=(?:^|then|else|do) +)(?!local )\w+(?:, \w+)*(?= = )/gm)
    .flatMap((names) => names.split(', '));
  assert.ok(shared.includes('state') && assigned.includes('length'));
  assert.deepEqual(
    shared.filter((name) => assigned.includes(name)),
    [],
  );
});

serverTest('PING and INFO are free, alone and beside a write', async ({ gateway }) => {
  const client = lib.createClient();
  await client.command(['PING']);
  await client.pipeline(commands('INFO server', 'PING'));
  assert.equal(client.stats().billedCommands, 0);
  await client.pipeline(commands('SET k 1', 'PING'));
  assert.deepEqual(
    [client.stats().billedCommands, await commandOn(gateway)('GET k')],
    [5, { result: '1' }],
  );
});
