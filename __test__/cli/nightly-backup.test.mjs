// A backup as a nightly job: what it costs, and that it harms neither the last backup nor the database.
import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from 'seed-redis-native';
import { status } from '../support/faults.mjs';
import { all, dataKeys, isOnGopherLua, range, serverTest, startCli } from '../support/harness.mjs';

const runCli = (...args) => startCli(args).result;
const billedBy = ({ stderr }) => Number(/cost ([\d,]+) billed/.exec(stderr)[1].replaceAll(',', ''));

function fileFor(t) {
  const folder = mkdtempSync(join(tmpdir(), 'seed-redis-dump-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return join(folder, 'backup');
}

const WRITES = {
  string: (key) => ['SET', key, 'v'],
  set: (key) => ['SADD', key, 'a'],
  list: (key) => ['RPUSH', key, 'a'],
  zset: (key) => ['ZADD', key, 1, 'a'],
  hash: (key) => ['HSET', key, 'f', 'v'],
};

async function fill(redis, counts) {
  const writes = Object.entries(counts).flatMap(([type, count]) =>
    range(count, (at) => WRITES[type](`${type}:${at}`)),
  );
  await Promise.all(writes.map((words) => redis.run(...words)));
}

for (const counts of [
  { string: 20_000, set: 20 },
  { string: 2000, set: 2000, list: 2000, zset: 2000 },
  { string: 20, list: 6000 },
]) {
  serverTest(
    `each key costs what the manual says, and no command fails (${Object.values(counts)})`,
    async ({ t, redis }) => {
      await fill(redis, counts);
      await redis.run('CONFIG', 'RESETSTAT');
      const file = fileFor(t);
      const byTheTable = Object.entries(counts).reduce(
        (sum, [type, count]) => sum + count * (type === 'string' ? 1 : 2),
        0,
      );
      for (const command of ['dump', 'verify']) {
        const billed = billedBy(await runCli(command, file));
        assert.ok(billed >= byTheTable && billed <= 1.02 * byTheTable, `${command}: ${billed}`);
      }
      assert.doesNotMatch(await redis.run('INFO', 'errorstats'), /errorstat_/);
    },
  );
}

serverTest(
  'strings and hashes are dumped where an error in a transaction is a bare 500',
  async ({ t, redis, gateway }) => {
    await fill(redis, { string: 1500, hash: 1500 });
    gateway.otherwise =
      () =>
      async ({ request, run, send }) => {
        const answer = await run();
        send(
          ...(request.path === '/multi-exec' && answer[1].includes('"error"') ? [500, ''] : answer),
        );
      };
    const file = fileFor(t);
    assert.match((await runCli('dump', file)).stderr, /^Dumped 3,000 keys/);
    assert.equal((await runCli('verify', file)).code, 0);
  },
);

serverTest('a dump that finds no key leaves the last one, under run too', async ({ t, redis }) => {
  const file = fileFor(t);
  assert.deepEqual([(await runCli('dump', file)).code, existsSync(file)], [1, false]);
  await fill(redis, { string: 3 });
  await runCli('dump', file);
  await redis.run('DEL', 'string:0');
  assert.match((await runCli('dump', file)).stderr, /^Dumped 2 keys, where the old file had 3\. /);

  const good = readFileSync(file, 'utf8');
  await redis.run('FLUSHALL');
  const cli = [process.execPath, 'lib/cli/main.js'];
  for (const before of [
    [],
    ['run', '--lock', 'b', '--', ...cli],
    ['run', '--lock', 'b', '--prefix', 'app', '--', ...cli],
  ]) {
    const { code, stderr } = await runCli(...before, 'dump', file);
    assert.deepEqual(
      [code, /--allow-empty/.test(stderr), readFileSync(file, 'utf8')],
      [1, true, good],
    );
  }
  assert.deepEqual(await runCli('dump', '-').then(({ code, stdout }) => [code, stdout]), [1, '']);
  assert.equal((await runCli('dump', '--allow-empty', file)).code, 0);
  for (const command of ['restore', 'verify'])
    assert.equal((await runCli(command, '--match', 'x', file)).code, 0);
});

serverTest('a pattern that matches no row is a failure', async ({ t, redis }) => {
  await fill(redis, { string: 2 });
  const file = fileFor(t);
  await runCli('dump', file);
  for (const command of [['restore'], ['restore', '--dry-run'], ['verify']]) {
    const { code, stderr } = await runCli(...command, '--match', 'strign:*', file);
    assert.deepEqual([code, /match none of the 2 keys/.test(stderr)], [1, true]);
  }
});

serverTest('--dry-run counts, and writes nothing', async ({ redis, gateway }) => {
  await redis.run('SET', 'old', 'kept');
  const rows = [{ key: 'old' }, { key: 'new' }, { key: 'newer' }, { key: 'gone', expiresAt: 5 }];
  const lines = [
    { format: 'seed-redis-native-dump', version: 2 },
    ...rows.map((row) => ({ type: 'string', value: 'v', ...row })),
    { count: 4 },
  ];
  for (const [flags, counts] of [
    [[], 'replace 1 and skip 0'],
    [['--keep-existing'], 'replace 0 and skip 1'],
  ]) {
    gateway.script(status(503));
    const { child, result } = startCli(['restore', '--dry-run', ...flags, '-']);
    child.stdin.end(lines.map((line) => JSON.stringify(line)).join('\n'));
    assert.match((await result).stderr, RegExp(`^Would create 2 keys, ${counts}. Expired: 1. `));
  }
  assert.deepEqual(
    [await redis.run('KEYS', '*'), await redis.run('GET', 'old')],
    [['old'], 'kept'],
  );
});

serverTest(
  "only real locks and records are left out, under any client's prefix",
  async ({ t, redis }) => {
    await runCli('run', '--lock', 'a', '--min-hold', '100', '--', 'true');
    await runCli('run', '--lock', 'a', '--min-hold', '100', '--prefix', 'app:', '--', 'true');
    await redis.run('SET', 'old:seed-lock:a', '0123456789abcdef1f');
    await redis.run('SET', 'audit:seed-lock:nightly', 'mine', 'EX', 100);
    await redis.run('HSET', 'audit:seed-run:nightly', 'version', 1);
    const keysOf = async (filter) =>
      (await all(createClient().dump(filter))).map(({ key }) => key).toSorted();
    assert.deepEqual(await keysOf(), ['audit:seed-lock:nightly', 'audit:seed-run:nightly']);
    assert.deepEqual(await keysOf({ match: 'seed-run:*' }), ['seed-run:a']);
    const leftOut = (await redis.run('DBSIZE')) - 2;
    assert.match((await runCli('dump', fileFor(t))).stderr, RegExp(`left out: ${leftOut}\\. `));
  },
);

/** The rows of a list of this many MB. */
const listOf = (megabytes) =>
  range(4 * megabytes, (at) => ({
    key: 'big',
    type: 'list',
    members: range(250, () => 'x'.repeat(1000)),
    piece: at + 1,
    last: at + 1 === 4 * megabytes,
  }));
const usedMemory = async (redis) =>
  Number(/used_memory:(\d+)/.exec(await redis.run('INFO', 'memory'))[1]);

serverTest(
  'restore stops at the memory limit, names the key, and leaves nothing behind',
  async ({ redis }) => {
    await redis.run('CONFIG', 'SET', 'maxmemory', 8e6);
    await assert.rejects(createClient().restore(listOf(30)), /big.*OOM/);
    assert.deepEqual(await dataKeys(redis), []);
    assert.ok((await usedMemory(redis)) < 6e6, `${await usedMemory(redis)} bytes are used`);
  },
);

serverTest(
  'restore evicts no key for its temporary copy',
  async ({ redis }) => {
    const client = createClient();
    await client.restore(listOf(12));
    await redis.run('LSET', 'big', 0, 'old');
    await redis.run('MSET', ...range(1000, (at) => [`k${at}`, 'v'.repeat(10_000)]).flat());
    const limit = Math.round((await usedMemory(redis)) / 0.75);
    await redis.run('CONFIG', 'SET', 'maxmemory', limit, 'maxmemory-policy', 'allkeys-lru');
    await assert.rejects(
      client.restore(listOf(12)),
      /big.*Delete the key first, or free some memory/,
    );
    assert.deepEqual(
      [(await dataKeys(redis)).length, await redis.run('LINDEX', 'big', 0)],
      [1001, 'old'],
    );
    assert.match(await redis.run('INFO', 'stats'), /evicted_keys:0/);

    await redis.run('DEL', 'big');
    assert.equal(await client.restore(listOf(12)), 1);
  },
  { skip: isOnGopherLua && 'there, Redis can evict between the commands of a script' },
);
