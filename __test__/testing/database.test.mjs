// seed-redis-native/testing
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from '@upstash/redis';
import { createClient } from 'seed-redis-native';
import { startDatabase } from 'seed-redis-native/testing';
import { read, root } from '../../scripts/run.mjs';
import { outputOf, runScript, startScript } from '../support/harness.mjs';

async function databaseFor(t, options) {
  const database = await startDatabase(options);
  t.after(database.stop);
  const credentials = { url: database.url, token: database.token };
  return { database, credentials, redis: createClient({ ...credentials, baseDelayMs: 0 }) };
}

/** The status of an `INCR` by hand, or how it failed. */
const increment = ({ url, token }) =>
  fetch(`${url}/incr/n`, {
    headers: { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(3000),
  }).then(
    (response) => response.status,
    (error) => error.name,
  );

test('each kind of fault does what the manual says', async (t) => {
  const { database, redis } = await databaseFor(t);
  for (const [kind, outcome, runs] of [
    ['429', 429, null],
    ['503', 503, null],
    ['timeout', 'TimeoutError', null],
    ['reset', 'TypeError', null],
    ['late', 504, null],
    ['lost-reply', 'TypeError', 1],
  ]) {
    database.fail(kind);
    assert.deepEqual([await increment(database), await redis.get('n')], [outcome, runs], kind);
  }
  assert.deepEqual(
    [await database.landLateRequests(), await database.landLateRequests(), await redis.get('n')],
    [1, 0, 2],
  );
  database.fail('503', { times: 2 });
  database.fail('429');
  for (const status of [503, 503, 429, 200]) assert.equal(await increment(database), status);
});

test("when sees the user's own commands, inside the guard too", async (t) => {
  const { database, redis, credentials } = await databaseFor(t);
  const seen = [];
  database.fail('503', { when: (commands) => seen.push(...commands) < 0, optional: true });
  await Promise.all([redis.set('a', 1), redis.command(['incr', 'a'])]);
  await redis.command(['EVAL', 'return ARGV[1]', 0, 'word']);
  await redis.setBytes('b', Buffer.from([0xff]), { ttl: 9 });
  await new Redis(credentials).get('a');
  assert.deepEqual(seen.splice(0).map(String), [
    'SET,a,1',
    'INCR,a',
    'EVAL,return ARGV[1],0,word',
    'SET,b,\ufffd,EX,9',
    'GET,a',
  ]);

  database.fail('lost-reply', { when: (commands) => commands.some(([name]) => name === 'LPUSH') });
  await redis.withLock('job', (lock) => redis.command(['LPUSH', 'list', 'x'], { lock }));
  assert.equal(seen.filter((command) => String(command) === 'LPUSH,list,x').length, 2);
  assert.deepEqual(
    [redis.stats().failures, await redis.command(['LLEN', 'list'])],
    [1, { result: 1 }],
  );
});

test('one seed plays the same faults, of every kind', async (t) => {
  async function outcomes(seed) {
    const [{ database }, all] = [await databaseFor(t, { faultRate: 0.5, seed }), []];
    while (all.length < 30) all.push(await increment(database));
    return all;
  }
  const [first, second, other] = await Promise.all([1, 1, 2].map(outcomes));
  assert.deepEqual(first, second);
  assert.notDeepEqual(first, other);
  assert.deepEqual(
    new Set([...first, ...other]),
    new Set([200, 429, 503, 504, 'TimeoutError', 'TypeError']),
  );
});

test('it listens on 127.0.0.1, wants its own token, and serves a child process', async (t) => {
  const [{ database }, other] = await Promise.all([databaseFor(t), databaseFor(t)]);
  assert.match(database.url, /^http:\/\/127\.0\.0\.1:\d+$/);
  assert.equal(await increment({ url: database.url, token: other.database.token }), 401);
  const job = `import { Redis } from '@upstash/redis';
    console.log(await Redis.fromEnv().multi().set('k', { a: 'é' }).get('k').exec());`;
  assert.equal(await outputOf(job, database.env), "[ 'OK', { a: 'é' } ]\n");
});

test('mistakes are named, and so is an exception in when', async (t) => {
  await assert.rejects(startDatabase({ faultRate: 20 }), /faultRate must be a number from 0 to 1/);
  await assert.rejects(startDatabase({ rate: 1 }), /unknown option rate/);
  await assert.rejects(startDatabase({ port: '8o79' }), /port must be a whole number/);
  const { database } = await databaseFor(t);
  await assert.rejects(startDatabase({ port: Number(new URL(database.url).port) }), {
    code: 'EADDRINUSE',
  });
  assert.throws(() => database.fail('lost reply'), /kind must be one of .*lost-reply/);
  assert.throws(() => database.fail('503', 2), /options must be an object/);
  assert.throws(() => database.fail('503', { times: 0 }), /times must be/);
  assert.throws(() => database.fail('503', { when: 'INCR' }), /when must be a function/);
  database.fail('503', { when: () => assert.fail('a mistake') });
  assert.equal(await increment(database), 200);
  await assert.rejects(database.stop(), /a mistake/);
});

test('an async when chooses nothing, and no request changes the connection', async (t) => {
  const { database, redis } = await databaseFor(t);
  database.fail('503', { when: async () => false });
  for (const command of [
    ['SUBSCRIBE', 'channel'],
    ['select', 1],
    ['MULTI'],
    ['HELLO', 3],
    ['QUIT'],
  ]) {
    await assert.rejects(redis.command(command), /Command is not available/);
  }
  assert.deepEqual([await increment(database), await redis.get('n')], [200, 1]);
  await assert.rejects(database.stop(), /the result of when must be true or false/);
});

const START = `import { startDatabase } from 'seed-redis-native/testing';
  const database = await startDatabase();`;

test('with no redis-server, the error says how to install one', async () => {
  assert.match(
    (await runScript(START, { PATH: '/none' })).stderr,
    /redis-server is not on PATH\. .*apt-get install/,
  );
});

for (const [ending, code] of Object.entries({
  'await using': 'await database[Symbol.asyncDispose](); await database.stop();',
  'an exit': 'process.exit();',
  SIGKILL: "process.kill(process.pid, 'SIGKILL');",
})) {
  test(`no process or file is left after ${ending}`, async (t) => {
    const TMPDIR = mkdtempSync(join(tmpdir(), 'left-'));
    t.after(() => rmSync(TMPDIR, { recursive: true }));
    const leftovers = () => [
      ...readdirSync(TMPDIR),
      ...read('ps', ['-A', '-o', 'args'])
        .split('\n')
        .filter((line) => line.includes(TMPDIR)),
    ];
    const { child, result } = startScript(
      `${START} console.log(); await process.stdin.toArray(); ${code}`,
      { TMPDIR },
    );
    await once(child.stdout, 'data');
    assert.equal(leftovers().length, 3);
    child.stdin.end();
    await result;
    // The watchdog needs a moment, but `stop()` has finished by the time it resolves.
    const patience = ending === 'await using' ? 0 : 500;
    for (let tries = 0; tries < patience && leftovers().length > 0; tries += 1) await sleep(10);
    assert.deepEqual(leftovers(), []);
  });
}

test('a job does not load it, and nothing outside the tests imports from them', async () => {
  const job = `import 'seed-redis-native'; import { createRequire } from 'node:module';
    console.log(Object.keys(createRequire(import.meta.url).cache).join('\\n'));`;
  assert.match(await outputOf(job), /^(?![^]*\/testing)[^]*addon\.js/);
  for (const folder of ['lib', 'bench', 'examples', 'scripts']) {
    for (const file of readdirSync(join(root, folder), { recursive: true }).filter((name) =>
      name.endsWith('js'),
    )) {
      assert.doesNotMatch(readFileSync(join(root, folder, file), 'utf8'), /__test__/, file);
    }
  }
});

test('COMMAND gives an empty list, as on Upstash', async (t) => {
  const { redis } = await databaseFor(t);
  assert.deepEqual(await redis.command(['COMMAND']), { result: [] });
});

test('the request that shrinks a record takes no staged fault', async (t) => {
  const { database, redis } = await databaseFor(t);
  await redis.set('large', 'x'.repeat(100_000));
  database.fail('503', { when: ([[name]]) => name !== 'GETDEL' });
  await redis.command(['GETDEL', 'large']);
  while (redis.stats().requests < 3) await sleep(10);
  assert.deepEqual([await increment(database), redis.stats().failures], [503, 0]);
});
