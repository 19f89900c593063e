// dump and restore
import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { contentsOf, startTarget, TYPES } from '../support/data-sets.mjs';
import { delay, gate, pass, status } from '../support/faults.mjs';
import { environmentFor } from '../support/gateway.mjs';
import { dataKeys, range, runScript, serverTest, startCli } from '../support/harness.mjs';

/** A file of each released format. These are never to be changed. */
const [VERSION_1, VERSION_2] = [1, 2].map((version) =>
  readFileSync(new URL(`version-${version}.dump`, import.meta.url), 'utf8'),
);
const runCli = (...args) => startCli(args).result;

function fileFor(t, content) {
  const folder = mkdtempSync(join(tmpdir(), 'seed-redis-dump-'));
  t.after(() => rmSync(folder, { recursive: true }));
  if (content !== undefined) writeFileSync(join(folder, 'backup'), content);
  return { file: join(folder, 'backup'), names: () => readdirSync(folder) };
}

async function fill(redis) {
  await redis.run('MSET', ...range(2000, (at) => [`k${at}`, `é\u2028${at}`.repeat(20)]).flat());
  for (const [type, [write]] of Object.entries(TYPES))
    await redis.run(...write(type, [Buffer.from([0xff])]));
  await redis.run('EXPIRE', 'hash', 900);
}

serverTest(
  'a file brings a database back, after a failed request each way',
  async ({ t, redis, gateway }) => {
    await fill(redis);
    const [{ file }, before] = [fileFor(t), await contentsOf(redis)];
    gateway.script(status(503));
    const dumped = await runCli('dump', file);
    assert.match(
      dumped.stderr,
      /^Dumped 2,006 keys\. It cost [\d,]+ billed commands in \d+ requests, .* s\.\n$/,
    );
    assert.deepEqual([dumped.code, dumped.stdout, statSync(file).mode & 0o777], [0, '', 0o600]);
    await redis.run('FLUSHALL');
    gateway.script(status(503));
    const restored = await runCli('restore', file);
    assert.match(restored.stderr, /^Restored 2,006 keys\. It cost/);
    assert.deepEqual([restored.code, await contentsOf(redis)], [0, before]);
  },
);

serverTest('one piped into the other is a copy', async ({ t, redis }) => {
  await fill(redis);
  const target = await startTarget(t);
  const dump = startCli(['dump', '--match', '[^k]*', '-']);
  const restore = startCli(['restore', '-'], environmentFor(target.gateway));
  dump.child.stdout.pipe(restore.child.stdin);
  assert.deepEqual([(await dump.result).code, (await restore.result).code], [0, 0]);
  await redis.run('DEL', ...range(2000, (at) => `k${at}`));
  assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
});

serverTest('a file of version 1 is read, however an editor has saved it', async ({ t, redis }) => {
  for (const text of [
    VERSION_1,
    `\ufeff${VERSION_1.replaceAll('\n', '\r\n\r\n')}`,
    VERSION_1.trim(),
  ]) {
    await redis.run('FLUSHALL');
    const { stderr } = await runCli('restore', fileFor(t, text).file);
    assert.match(stderr, /^Restored 3 keys, and skipped 1 that had expired\./);
    assert.deepEqual(Object.fromEntries(await contentsOf(redis)), {
      text: { type: 'string', content: Buffer.from('São "Paulo"\n'), expiresAt: 4102444800000 },
      bytes: { type: 'string', content: Buffer.from([0xff, 0]), expiresAt: -1 },
      hash: {
        type: 'hash',
        content: ['calls', '81'].map((word) => Buffer.from(word)),
        expiresAt: -1,
      },
    });
  }
});

serverTest('a bad file is refused by its line, and nothing is written', async ({ t, gateway }) => {
  const without = (line) =>
    VERSION_1.split('\n')
      .toSpliced(line - 1, 1)
      .join('\n');
  for (const [content, message] of [
    ['', /backup is empty/],
    [without(1), /line 1: a dump starts with/],
    [VERSION_1.replace('"version":1', '"version":3'), /line 1: .*versions 1 and 2, not 3/],
    [without(6), /backup was cut short/],
    [VERSION_1.slice(0, -30), /line 5: it is not JSON, or was cut short/],
    [without(3), /line 5: it counts 4 rows, but there are 3/],
    [VERSION_1.repeat(2), /line 7: it follows the count/],
    [`\n${VERSION_1.replace('/wA=', '?')}`, /line 4: row\.base64 must be base64/],
    [Buffer.from(VERSION_1, 'latin1'), /line 2: it is not UTF-8/],
    [Buffer.alloc(2 ** 28 + 1, 'x'), /line 1: it is over 256 MiB/],
    [undefined, /ENOENT/],
    [VERSION_2.replace(/.*"piece":2.*\n/, ''), /line 9: row: piece 2 of the key list is missing/],
    [VERSION_2.replace(/.*"piece":2[^]*/, '{"count":7}'), /line 9: piece 2 of the key list/],
    [gzipSync(VERSION_2).subarray(0, -20), /backup, line \d+: unexpected end of file/],
  ]) {
    const { code, stderr } = await runCli('restore', fileFor(t, content).file);
    assert.match(stderr, message);
    assert.equal(code, 1);
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest(
  'a restore from a pipe fails if that is cut, and says what it did',
  async ({ gateway }) => {
    const cut = startCli(['restore', '-']);
    cut.child.stdin.end(VERSION_1.replace('{"count":4}', ''));
    assert.match(
      (await cut.result).stderr,
      /^Stopped after 3 keys\..*\n.*standard input was cut short/,
    );
    gateway.otherwise = () => status(401);
    const open = startCli(['restore', '-']);
    open.child.stdin.write(VERSION_1.replace('{"count":4}', ''));
    assert.deepEqual([(await cut.result).code, (await open.result).code], [1, 1]);
  },
);

serverTest(
  'a dump that fails or is stopped leaves the good file',
  async ({ t, redis, gateway }) => {
    await fill(redis);
    const [{ file, names }, held] = [fileFor(t, VERSION_1), gate()];
    gateway.script(...Array(6).fill(pass), status(401));
    const failed = await runCli('dump', file);
    assert.match(failed.stderr, /HTTP 401/);
    gateway.otherwise = () => held;
    for (const [signal, code] of [
      ['SIGTERM', 143],
      ['SIGHUP', 129],
    ]) {
      const { child, result } = startCli(['dump', file]);
      while (names().length === 1) await redis.run('PING');
      child.kill(signal);
      assert.deepEqual([failed.code, (await result).code], [1, code]);
      assert.deepEqual([readFileSync(file, 'utf8'), names()], [VERSION_1, ['backup']]);
    }
  },
);

serverTest('a terminal gets a progress line with a rate', async ({ t, redis, gateway }) => {
  await fill(redis);
  gateway.otherwise = () => delay(100);
  const { stderr } = await runScript(`process.stderr.isTTY = true;
    process.argv = ['node', 'cli', 'dump', ${JSON.stringify(fileFor(t).file)}];
    await import('./lib/cli/main.js');`);
  assert.match(stderr, /\r[1-9][\d,]* keys, [\d,]+ a second.*\r.\[KDumped 2,006 keys/s);
});

serverTest('each has its help, and refuses a wrong command', async () => {
  for (const name of ['dump', 'restore', 'verify']) {
    const [help, wrong] = [await runCli(name, '--help'), await runCli(name)];
    assert.match(help.stdout, new RegExp(`^Usage: seed-redis-native ${name} .*FILE`));
    assert.deepEqual([help.code, wrong.code], [0, 2]);
  }
});

serverTest('a file of version 2 is restored, verified and dumped again', async ({ t, redis }) => {
  const [{ file }, again] = [
    fileFor(t, `\ufeff${VERSION_2.replaceAll('\n', '\r\n')}`),
    fileFor(t).file,
  ];
  const { stderr } = await runCli('restore', file);
  assert.match(stderr, /^Restored 7 keys, and skipped 1 that had expired\. .* use --no-expiry\./);
  assert.deepEqual(await redis.run('LRANGE', 'list', 0, -1), ['a', 'b', 'a']);
  assert.ok((await redis.run('XPENDING', 'stream', 'g', '-', '+', 9))[0][2] >= 5000);
  const verified = await runCli('verify', file);
  assert.match(
    verified.stderr,
    /^Compared 7 keys, and skipped 1 that had expired\. None differs\./,
  );
  assert.deepEqual([verified.code, verified.stdout], [0, '']);

  await runCli('dump', '--exclude', 'list', '--exclude', 'set', again);
  const rowsIn = (text) =>
    text
      .replace(/"idleMs":\d+/, '')
      .split('\n')
      .filter((line) => /"key":"(?!list|set|expired)/.test(line))
      .toSorted();
  assert.deepEqual(rowsIn(readFileSync(again, 'latin1')), rowsIn(VERSION_2));
});

serverTest('verify names each key that differs', async ({ t, redis }) => {
  const { file } = fileFor(t, VERSION_2);
  for (const [line, problem] of [
    ['DEL text', '"text" is missing'],
    ['PERSIST text', '"text" has another expiry'],
    ['APPEND bytes x', '"bytes" differs'],
    ['HSET hash calls 82', '"hash" differs'],
    ['SREM set a', '"set" differs'],
    ['ZINCRBY zset 1e-9 a', '"zset" differs'],
    ['LMOVE list list LEFT RIGHT', '"list" differs'],
    ['XACK stream g 1-1', '"stream" differs'],
    ['XSETID stream 9-9', '"stream" differs'],
    ['SET set a', '"set" differs'],
  ]) {
    await runCli('restore', file);
    await redis.run(...line.split(' '));
    const { code, stdout } = await runCli('verify', file);
    assert.deepEqual([code, stdout], [1, `${problem}\n`]);
  }
  assert.equal((await runCli('verify', '--exclude', 's*', file)).code, 0);
});

serverTest(
  'verify takes large keys in any order, and writes nothing',
  async ({ t, redis, gateway }) => {
    const members = range(3000, (at) => String(at).padEnd(300));
    await redis.run('SADD', 'set', ...members);
    await redis.run('RPUSH', 'list', ...members);
    await redis.run('MSET', ...range(9000, (at) => [`k${at}`, at]).flat());
    const [{ file }, target] = [fileFor(t), await startTarget(t)];
    await runCli('dump', file);
    const onTarget = (...args) => startCli([...args, file], environmentFor(target.gateway)).result;
    await onTarget('restore');
    await target.redis.run('ACL', 'SETUSER', 'default', '-@write');
    assert.match((await onTarget('verify')).stderr, /^Compared 9,002 keys\. None differs\./);
    await redis.run('LSET', 'list', 2000, 'other');
    gateway.script(status(503));
    assert.equal((await runCli('verify', file)).stdout, '"list" differs\n');
  },
  { profile: 'upstash', maxBytes: 200_000 },
);

serverTest(
  'a file of version 1 is verified, also under a name that ends in .gz',
  async ({ t, redis }) => {
    const file = `${fileFor(t).file}.gz`;
    writeFileSync(file, VERSION_1);
    await runCli('restore', file);
    assert.equal((await runCli('verify', file)).code, 0);
    await redis.run('HSET', 'hash', 'calls', 82);
    assert.equal((await runCli('verify', file)).stdout, '"hash" differs\n');
  },
);

serverTest('a .gz file moves the matching keys to another prefix', async ({ t, redis }) => {
  await redis.run(
    'MSET',
    'staging:a1',
    'São',
    'staging:b1',
    2,
    'staging:c1',
    3,
    'a2',
    4,
    'prod:b1',
    'kept',
  );
  const file = `${fileFor(t).file}.gz`;
  await runCli('dump', '--prefix', 'staging:', '--match', 'a*', '--match', 'b*', file);
  assert.match(
    gunzipSync(readFileSync(file)).toString('latin1'),
    /^[\n -~]*"a1".*"S\\u00e3o"[\n -~]*$/,
  );
  const { stderr } = await runCli('restore', '--prefix', 'prod:', '--keep-existing', file);
  assert.match(stderr, /^Restored 1 key, left 1 that existed\./);
  assert.deepEqual(await redis.run('MGET', 'prod:a1', 'prod:b1', 'prod:c1'), ['São', 'kept', null]);
  assert.equal((await runCli('verify', '--prefix', 'prod:', file)).stdout, '"b1" differs\n');
});

serverTest('--no-expiry brings an old backup back', async ({ t, redis }) => {
  const { file } = fileFor(t, VERSION_2);
  assert.match((await runCli('restore', '--no-expiry', file)).stderr, /^Restored 8 keys\. It cost/);
  assert.deepEqual([await redis.run('TTL', 'expired'), await redis.run('TTL', 'text')], [-1, -1]);
  assert.equal((await runCli('verify', '--no-expiry', file)).code, 0);
});

serverTest(
  'an empty or repeated option is refused, and the backup stays',
  async ({ t, gateway }) => {
    const { file } = fileFor(t, VERSION_2);
    for (const options of [
      ['--match', ''],
      ['--exclude='],
      ['--prefix', ''],
      ['--prefix', 'a', '--prefix', 'b'],
    ]) {
      const { code, stderr } = await runCli('dump', ...options, file);
      assert.match(stderr, /: --\w+ is (empty|given twice)\n/);
      assert.equal(code, 2);
    }
    assert.deepEqual([readFileSync(file, 'utf8'), gateway.requests], [VERSION_2, []]);
  },
);

serverTest('--env-file wins over the shell', async ({ t, redis }) => {
  const { gateway, redis: other } = await startTarget(t);
  const variables = `\ufeffKV_REST_API_URL="${gateway.url}"\r\nexport KV_REST_API_TOKEN=${gateway.token}\r\n`;
  const [backup, settings, empty] = [VERSION_2, variables, ''].map((text) => fileFor(t, text).file);
  assert.equal((await runCli('restore', '--env-file', settings, backup)).code, 0);
  assert.match((await runCli('restore', '--env-file', empty, backup)).stderr, /Missing UPSTASH/);
  assert.deepEqual([(await dataKeys(other)).length, await dataKeys(redis)], [7, []]);
  assert.match(
    (await runCli('check', '--env-file', settings)).stdout,
    new RegExp(`^${gateway.url}`),
  );
});

serverTest('a write to standard output that is cut short fails', async ({ t, redis }) => {
  await redis.run('SET', 'k', 'x'.repeat(9000));
  const script = `trap '' XFSZ; ulimit -f 4; "$0" lib/cli/main.js dump - > "$1"`;
  const { stdout } = await runScript(`import { spawnSync } from 'node:child_process';
    const { status, stderr } = spawnSync('sh', ${JSON.stringify(['-c', script, process.execPath, fileFor(t).file])});
    console.log(status, String(stderr));`);
  assert.match(stdout, /^1 .*EFBIG/);
});

serverTest('a command waits out an outage, and says so once', async ({ t, gateway }) => {
  const { file } = fileFor(
    t,
    '{"format":"seed-redis-native-dump","version":2}\n{"key":"k","value":""}\n{"count":1}',
  );
  for (const name of ['restore', 'verify', 'dump']) {
    gateway.script(...Array(6).fill(status(503)));
    const { code, stderr } = await runCli(name, file);
    assert.match(stderr, /^Waiting for the database, after HTTP 503\. [^\n]*\n\w+ 1 key[.,]/);
    assert.equal(code, 0);
  }
});

serverTest('no control character of a name or a file reaches the terminal', async ({ t }) => {
  const odd = fileFor(t, VERSION_2.replace('"version":2', '"version":"\u009b2J"')).file;
  const missing = fileFor(t, VERSION_2.replace('"text"', '"\\u001b\\u009b"')).file;
  for (const args of [
    ['restore', 'no\x1b[2Jfile'],
    ['restore', odd],
    ['verify', missing],
    ['dump', '--\x1b'],
    ['\x1b'],
  ]) {
    const { stdout, stderr } = await runCli(...args);
    assert.match(stdout + stderr, /\\u00[19]b/);
    assert.doesNotMatch((stdout + stderr).replaceAll('\n', ''), /\p{Cc}/u);
  }
});
