import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { buildSync } from 'esbuild';
import { root } from '../../scripts/run.mjs';
import { outputOf, runScript, serverTest, startScript } from '../support/harness.mjs';

const allowed = (flag) => process.allowedNodeEnvironmentFlags.has(flag);
const PERMISSION = [
  allowed('--permission') ? '--permission' : '--experimental-permission',
  `--allow-fs-read=${root}*`,
];
const WRITE = `import { writeExtraKey } from 'seed-redis-native'; await writeExtraKey('k', 1, 60);`;

serverTest('it loads with only the app readable', async ({ redis }) => {
  await outputOf(WRITE, {}, { flags: [...PERMISSION, '--allow-addons'] });
  assert.equal(await redis.run('GET', 'k'), '1');
});

test('with addons off, the error says so', async () => {
  for (const flags of [PERMISSION, ['--no-addons']]) {
    const { stderr } = await runScript(WRITE, {}, { flags });
    assert.match(stderr, /addons are off.*--allow-addons/);
    assert.doesNotMatch(stderr, /install Rust/);
  }
});

serverTest('a probe that names the wrong C library only costs a try', async ({ redis }) => {
  await outputOf(`
    import fs from 'node:fs';
    const { readFileSync } = fs;
    const other = process.report.getReport().header.glibcVersionRuntime ? 'musl' : 'glibc';
    fs.readFileSync = (path, ...rest) => (path === '/usr/bin/ldd' ? other : readFileSync(path, ...rest));
    await (await import('seed-redis-native')).writeExtraKey('k', 1, 60);`);
  assert.equal(await redis.run('GET', 'k'), '1');
});

test('a bundle that swallowed the package says how to mend that', async () => {
  const stdin = { contents: "require('./index.js')", resolveDir: root };
  const { outputFiles } = buildSync({ stdin, bundle: true, platform: 'node', write: false });
  const { stderr } = spawnSync(process.execPath, {
    input: outputFiles[0].text,
    cwd: '/',
    encoding: 'utf8',
  });
  assert.match(stderr, /Error: seed-redis-native .*mark the package as external/);
});

serverTest(
  'a call that cannot start the thread rejects, and the next tries again',
  async ({ redis }) => {
    // The limit on processes counts threads, but does not bind root.
    const { child, result } = startScript(`
    import { once } from 'node:events';
    import { extendExistingTtl, writeExtraKey } from 'seed-redis-native';
    if (process.getuid() === 0) process.setuid(65534);
    const next = () => (console.log('ready'), once(process.stdin, 'data'));
    await next();
    console.error((await writeExtraKey('k', 1, 60).catch(String)), await extendExistingTtl('k'));
    await next();
    await writeExtraKey('k', 2, 60);
    process.stdin.destroy();`);
    const uid = process.getuid() === 0 ? 65534 : undefined;
    const limit = (...args) =>
      spawnSync('prlimit', ['--pid', child.pid, ...args], { uid, encoding: 'utf8' });
    await once(child.stdout, 'data');
    const before = limit('--nproc', '--output=SOFT', '--noheadings').stdout.trim();
    limit('--nproc=1:');
    child.stdin.write('go');
    await once(child.stdout, 'data');
    limit(`--nproc=${before}:`);
    child.stdin.write('go');
    const { code, stderr } = await result;
    assert.match(
      stderr,
      /^Error: seed-redis-native could not start its network thread: .* false$/m,
    );
    assert.deepEqual([code, await redis.run('GET', 'k')], [0, '2']);
  },
  { skip: Boolean(spawnSync('prlimit', ['--version']).error) && 'needs prlimit' },
);
