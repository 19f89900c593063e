// dump and restore
import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { contentsOf, startTarget, TYPES } from '../support/data-sets.mjs';
import { delay, gate, pass, status } from '../support/faults.mjs';
import { environmentFor } from '../support/gateway.mjs';
import { range, runScript, serverTest, startCli } from '../support/harness.mjs';

/** As the first release with this format wrote it. It is never to be changed. */
const VERSION_1 = readFileSync(new URL('version-1.dump', import.meta.url), 'utf8');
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
    [VERSION_1.replace('"version":1', '"version":2'), /line 1: .*version 1, not 2/],
    [without(6), /backup was cut short/],
    [VERSION_1.slice(0, -30), /line 5: it is not JSON, or was cut short/],
    [without(3), /line 5: it counts 4 rows, but there are 3/],
    [VERSION_1.repeat(2), /line 7: it follows the count/],
    [`\n${VERSION_1.replace('/wA=', '?')}`, /line 4: row\.base64 must be base64/],
    [Buffer.from(VERSION_1, 'latin1'), /line 2: it is not UTF-8/],
    [Buffer.alloc(2 ** 28 + 1, 'x'), /line 1: it is over 256 MiB/],
    [undefined, /ENOENT/],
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
    gateway.script(...Array(12).fill(pass), status(401));
    const failed = await runCli('dump', file);
    assert.match(failed.stderr, /HTTP 401/);
    gateway.otherwise = () => held;
    const { child, result } = startCli(['dump', file]);
    while (names().length === 1) await redis.run('PING');
    child.kill('SIGTERM');
    assert.deepEqual([failed.code, (await result).code], [1, 143]);
    assert.deepEqual([readFileSync(file, 'utf8'), names()], [VERSION_1, ['backup']]);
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
  for (const name of ['dump', 'restore']) {
    const [help, wrong] = [await runCli(name, '--help'), await runCli(name)];
    assert.match(help.stdout, new RegExp(`^Usage: seed-redis-native ${name} .*FILE`));
    assert.deepEqual([help.code, wrong.code], [0, 2]);
  }
});
