// What an operator needs of `run` and `status`: a time limit, a named holder, and each job's state.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from '@upstash/redis';
import { createClient, withLock, writeSeedMeta } from 'seed-redis-native';
import { startDatabase } from 'seed-redis-native/testing';
import { commandsRun } from '../../scripts/commands-run.mjs';
import { loseReply, pass, stall, status } from '../support/faults.mjs';
import { dataKeys, outputOf, range, serverTest, startCli } from '../support/harness.mjs';

const CLI = [process.execPath, 'lib/cli/main.js'];
const start = (name, options, ...command) =>
  startCli(['run', '--lock', name, ...options, '--', ...command]);
const run = (...args) => start(...args).result;
const inNode = (source) => [
  process.execPath,
  '--input-type=module',
  '--eval',
  `import { createClient } from 'seed-redis-native'; const redis = createClient(); ${source}`,
];
const statesOf = async (options) =>
  (await createClient().status(options)).map(({ name, state, failure }) =>
    [name, state, failure].join(' ').trim(),
  );

/** The command has started once it prints. */
async function started(...args) {
  const running = start(...args);
  await once(running.child.stdout, 'data');
  return running;
}

serverTest('a lock names its host, its process and its time', async ({ gateway }) => {
  const before = Math.floor(Date.now() / 1000) * 1000;
  await withLock('job', async () => {
    gateway.script(pass, status(503));
    const { holder } = await withLock('job', assert.fail);
    const [, host, pid, since] = /^(.*) pid=(\d+) since=(\S+) id=\w+$/.exec(holder);
    assert.deepEqual(
      [host, Number(pid), Date.parse(since) >= before],
      [hostname(), process.pid, true],
    );
    const { code, stderr } = await run('job', [], 'true');
    assert.deepEqual(
      [code, stderr],
      [75, `seed-redis-native: another run holds the lock job: ${holder}\n`],
    );
  });
});

serverTest('a holder that cannot be read does not fail the call', async ({ redis, gateway }) => {
  await redis.run('SET', 'seed-lock:job', 'other');
  gateway.script(pass, status(503), status(503));
  assert.deepEqual(await withLock('job', assert.fail), { acquired: false, holder: null });
});

serverTest('the holder is named though the first read of it stalls', async ({ redis, gateway }) => {
  await redis.run('SET', 'seed-lock:job', 'other');
  gateway.script(pass, stall);
  assert.deepEqual(await withLock('job', assert.fail), { acquired: false, holder: 'other' });
});

for (const profile of ['upstash', 'proxy']) {
  serverTest(
    `under run, the command's own withLock runs at once, one call at a time (${profile})`,
    async ({ redis }) => {
      const { code, stdout } = await run(
        'job',
        [],
        ...inNode(`
        const job = async (lock) => {
          await redis.set('k', 1, { lock });
          return (await redis.withLock('job', () => {})).acquired;
        };
        console.log(JSON.stringify([await redis.withLock('job', job), await redis.withLock('job', () => 2)]));
        console.log((await redis.command(['EXISTS', 'seed-lock:job'])).result, (await redis.status()).length);`),
      );
      assert.deepEqual(
        [code, stdout],
        [0, '[{"acquired":true,"value":false},{"acquired":true,"value":2}]\n1 1\n'],
      );
      assert.deepEqual(await dataKeys(redis), ['k', 'seed-run:job']);
    },
    { profile },
  );
}

serverTest(
  "the command's writes are fenced by run's lock, and its signal aborts",
  async ({ redis }) => {
    const steal = "await redis.command(['SET', 'seed-lock:job', 'other']);";
    const fenced = await run(
      'job',
      [],
      ...inNode(`
    console.log(await redis.withLock('job', async (lock) => {
      ${steal} return redis.set('k', 1, { lock }).catch(({ message }) => /lock/.test(message));
    }));`),
    );
    assert.deepEqual(
      [fenced.code, fenced.stdout],
      [1, '{ acquired: true, value: true, lost: true }\n'],
    );
    assert.equal(await redis.run('EXISTS', 'k'), 0);

    await redis.run('DEL', 'seed-lock:job');
    const watching = await run(
      'job',
      ['--ttl', '2'],
      ...inNode(`
    process.on('SIGTERM', () => {});
    const alive = setInterval(() => {}, 1000);
    await redis.withLock('job', async ({ signal }) => {
      const lost = new Promise((resolve) => (signal.onabort = resolve));
      ${steal} await lost;
    });
    clearInterval(alive); console.log('aborted');`),
    );
    assert.equal(watching.stdout, 'aborted\n');
  },
);

serverTest(
  "under run, a seeder's own lock on the same name is won, by one call at a time",
  async ({ redis }) => {
    const { code, stdout, stderr } = await run(
      'job',
      [],
      ...inNode(`
    import { acquireLock, acquireLockSafely, configure, releaseLock } from 'seed-redis-native';
    configure({ renewLocks: true });
    const won = [(await acquireLockSafely('job', 'a', 60_000)).locked, await acquireLock('job', 'b', 60_000)];
    await releaseLock('job', 'a');
    won.push(await acquireLock('job', 'b', 60_000));
    await releaseLock('job', 'b');
    console.log(...won, (await redis.command(['EXISTS', 'seed-lock:job'])).result);`),
    );
    assert.deepEqual([code, stdout, stderr], [0, 'true false true 1\n', '']);
    assert.deepEqual(await statesOf(), ['job ok']);
    assert.deepEqual(await dataKeys(redis), ['seed-run:job']);
  },
);

serverTest(
  "under run, a seeder's own lock is won and released though every third reply is lost",
  async ({ redis, gateway }) => {
    const seeder = inNode(`
    import { acquireLockSafely, configure, releaseLock } from 'seed-redis-native';
    configure({ logger: false });
    const acquire = async (id) => (await acquireLockSafely('job', id, 60_000)).locked;
    const won = [await acquire('a'), await acquire('b')];
    await releaseLock('job', 'a');
    won.push(await acquire('b'));
    await releaseLock('job', 'b');
    console.log(...won);`);
    for (const remainder of range(3)) {
      gateway.requests.length = 0;
      gateway.otherwise = () => (gateway.requests.length % 3 === remainder ? loseReply : pass);
      const { code, stdout } = await run('job', [], ...seeder);
      assert.deepEqual([code, stdout], [0, 'true false true\n']);
      assert.deepEqual(await dataKeys(redis), ['seed-run:job']);
    }
  },
);

serverTest('a command that is killed inside withLock does not block the next run', async () => {
  const job = (body) =>
    inNode(`console.log((await redis.withLock('job', () => ${body})).acquired)`);
  assert.equal((await run('job', [], ...job("process.kill(process.pid, 'SIGKILL')"))).code, 137);
  assert.equal((await run('job', [], ...job('1'))).stdout, 'true\n');
  assert.equal(
    (await run('job', [], ...CLI, 'run', '--lock', 'job', '--', 'echo', 'nested')).stdout,
    'nested\n',
  );
});

serverTest('a client with a lock fences its own writes and those of the SDK', async ({ redis }) => {
  await withLock('job', async (lock) => {
    const client = createClient({ lock });
    const sdk = new Redis(client.requester);
    await Promise.all([client.set('a', 1), sdk.incr('b')]);
    await redis.run('SET', 'seed-lock:job', 'other');
    await assert.rejects(sdk.incr('b'), /lock/);
    await assert.rejects(client.setMany([{ key: 'a', value: 2 }]), /lock/);
    assert.equal(await client.get('a'), 1);
  });
  assert.deepEqual(await redis.run('MGET', 'a', 'b'), ['1', '1']);
  assert.throws(() => createClient({ lock: {} }), /lock must be the lock that withLock gave/);
});

serverTest(
  'status tells each state, and exits with 1 for a failure',
  async ({ redis, gateway }) => {
    await run('good', ['--min-hold', '100'], 'true');
    await writeSeedMeta('news:v1', 1234);
    await redis.run('SET', 'seed-lock:theirs', 'run-17');
    const slow = await started('slow', ['--ttl', '1'], 'sh', '-c', 'echo; sleep 50');
    gateway.script(status(503));
    assert.deepEqual(await statesOf(), ['good ok', 'news ok', 'slow running', 'theirs running']);
    assert.equal((await startCli(['status']).result).code, 0);

    await run('bad', [], 'true');
    await run('bad', [], 'sh', '-c', 'exit 3');
    slow.child.kill('SIGKILL');
    while (await redis.run('EXISTS', 'seed-lock:slow')) await sleep(50);
    const { code, stdout } = await startCli(['status']).result;
    const lines = stdout.trimEnd().split('\n');
    assert.deepEqual(
      [
        code,
        ...lines.map((line) =>
          line
            .replace(/\d+ m?s/g, 'T')
            .split(/ {2,}/)
            .join('|'),
        ),
      ],
      [
        1,
        'JOB|STATE|LAST SUCCESS|DURATION|HOST|DETAIL',
        `bad|failed|T ago|T|${hostname()}|exit status 3`,
        `good|ok|T ago|T|${hostname()}`,
        'news|ok|T ago|-|-|1,234 records, fetched T ago',
        `slow|failed|-|-|${hostname()}|killed`,
        'theirs|running|-|-|-|locked by run-17',
      ],
    );
    assert.equal(new Set(lines.map((line) => line.search(/(?<= {2})\S/))).size, 1);
    const json = await startCli(['status', '--json', '--match', 'g*']).result;
    assert.deepEqual(
      [json.code, JSON.parse(json.stdout).ok, JSON.parse(json.stdout).jobs.length],
      [0, true, 1],
    );
  },
);

serverTest('a record of format 1 is read, and --max-age says what is stale', async ({ redis }) => {
  const holder = 'web-1 pid=7 since=2026-01-01T00:00:00Z id=0123456789abcdef1';
  const fields = {
    version: 1,
    holder,
    startedAt: 1000,
    endedAt: 3000,
    exitCode: 0,
    timedOut: 0,
    succeededAt: 3000,
  };
  await redis.run('HSET', 'app:seed-run:old', ...Object.entries(fields).flat());
  assert.deepEqual(await createClient({ prefix: 'app:' }).status(), [
    {
      name: 'old',
      state: 'ok',
      failure: null,
      exitCode: 0,
      lastSuccessAt: 3000,
      durationMs: 2000,
      host: 'web-1',
      holder: null,
      fetchedAt: null,
      recordCount: null,
      problems: [],
    },
  ]);
  assert.equal((await startCli(['status', '--prefix', 'app:', '--max-age', '60']).result).code, 1);

  await run('fresh', [], 'true');
  assert.deepEqual(
    (await redis.run('HKEYS', 'seed-run:fresh')).toSorted(),
    Object.keys(fields).toSorted(),
  );
  assert.ok((await redis.run('TTL', 'seed-run:fresh')) > 89 * 86_400);
  await redis.run('SET', 'seed-meta:data', '{"fetchedAt":5,"recordCount":1}');
  await redis.run('SET', 'seed-lock:hung', holder);
  assert.deepEqual(await statesOf({ maxAgeMs: 60_000 }), ['data stale', 'fresh ok', 'hung stale']);
});

serverTest(
  'an odd key gets a line, and stored text cannot drive the terminal',
  async ({ redis }) => {
    await redis.run('RPUSH', 'seed-meta:list', 1);
    await redis.run('SET', 'seed-meta:text', 'hello');
    await redis.run('SET', 'seed-run:string', 1);
    await redis.run('HSET', 'seed-run:newer', 'version', 2, 'holder', 'x', 'startedAt', 1);
    await redis.run('SET', 'seed-lock:\x1b[2J', '\x1b]0;title\x07\u009b\u202e');
    const { code, stdout } = await startCli(['status']).result;
    assert.deepEqual(
      [code, stdout.match(/unknown .*(unexpected type|unexpected content)/g).length],
      [0, 4],
    );
    for (const text of [stdout, (await startCli(['status', '--json']).result).stdout]) {
      assert.doesNotMatch(text.replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
    }
    const { code: exitCode, stderr } = await run('string', [], 'sh', '-c', 'exit 4');
    assert.deepEqual([exitCode, /the run was not recorded/.test(stderr)], [4, true]);
  },
);

serverTest("a run's record costs what the changelog says", async ({ redis }) => {
  await run('job', [], 'true');
  await redis.run('CONFIG', 'RESETSTAT');
  await run('job', [], 'true');
  const ofRun = await commandsRun(redis);
  await redis.run('CONFIG', 'RESETSTAT');
  await outputOf(inNode(`await redis.withLock('job', () => {})`).at(-1));
  assert.equal(ofRun - (await commandsRun(redis)), 12);
});

serverTest('a run is recorded though every other reply is lost', async ({ gateway }) => {
  gateway.otherwise = () => (gateway.requests.length % 2 ? loseReply : pass);
  assert.equal((await run('job', [], 'sh', '-c', 'exit 4')).code, 4);
  assert.deepEqual(await statesOf(), ['job failed exit']);
});

serverTest(
  'a run that ends while status reads is not taken for a killed one',
  async ({ redis, gateway }) => {
    await redis.run('HSET', 'seed-run:job', 'version', 1, 'holder', 'h', 'startedAt', 1);
    gateway.script(pass, async ({ run: execute, send }) => {
      const answer = await execute();
      await redis.run('HSET', 'seed-run:job', 'endedAt', 2, 'exitCode', 0);
      send(...answer);
    });
    assert.deepEqual(await statesOf(), ['job ok']);
  },
);

serverTest(
  'status only reads, in few requests, and names a token that cannot scan',
  async ({ redis, gateway }) => {
    for (const batch of range(100))
      await redis.run('MSET', ...range(1000, (at) => [`k:${batch}:${at}`, 1]).flat());
    await redis.run('MSET', ...range(200, (at) => [`seed-meta:${at}`, '{"fetchedAt":1}']).flat());
    assert.equal((await createClient().status()).length, 200);
    assert.ok(gateway.requests.length < 150, `${gateway.requests.length} requests`);
    const names = gateway.requests.flatMap(({ commands }) => commands.map(([name]) => name));
    assert.deepEqual([...new Set(names)], ['SCAN', 'GET']);

    gateway.otherwise = () =>
      status(400, { error: "NOPERM this user has no permissions to run the 'scan' command" });
    const { code, stderr } = await startCli(['status']).result;
    assert.deepEqual([code, /status needs a token that may run SCAN/.test(stderr)], [1, true]);
  },
);

serverTest('Ctrl-C ends a bash script that calls run', async ({ redis }) => {
  const script = '"$@" run --lock job -- sh -c "echo; exec sleep 50"; echo next line';
  const bash = spawn('bash', ['-c', script, 'bash', ...CLI], { detached: true });
  const output = bash.stdout.toArray();
  while (!(await redis.run('EXISTS', 'seed-run:job'))) await sleep(20);
  await sleep(300);
  process.kill(-bash.pid, 'SIGINT');
  assert.doesNotMatch(String(await output), /next line/);
  assert.equal(await redis.run('EXISTS', 'seed-lock:job'), 0);
});

test('stop() cleans up, and then names a fault that was never played', async () => {
  const database = await startDatabase();
  database.fail('503', { when: ([[name]]) => name === 'NEVER' });
  database.fail('reset', { optional: true });
  await assert.rejects(database.stop(), /never played: '503' when .*NEVER'\. /);
  await assert.rejects(fetch(database.url));
  await database.stop();
});

test('serve starts under a long TMPDIR, and with a locale that is not installed', async (t) => {
  const TMPDIR = mkdtempSync(join(tmpdir(), 'x'.repeat(100)));
  t.after(() => rmSync(TMPDIR, { recursive: true }));
  const redis8 = process.env.OTHER_REDIS_SERVERS?.split(':')[0].replace(/\/[^/]*$/, '');
  const PATH = [redis8, process.env.PATH].filter(Boolean).join(':');
  const { child, result } = startCli(['serve'], {
    TMPDIR,
    PATH,
    LANG: 'xx_XX.UTF-8',
    LC_ALL: 'xx_XX.UTF-8',
  });
  child.stdout.once('data', () => child.kill('SIGINT'));
  assert.deepEqual([(await result).stderr, (await result).code], ['', 0]);
});
