// Writes and reads a key over HTTPS with an installed package, in each way that it can be loaded.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { assertWholeRun, FAULTS, failEachStep } from '../protect/whole-run.mjs';
import { createAuthority } from '../../scripts/certificates.mjs';
import { environmentFor, startGateway } from '../support/gateway.mjs';
import { startRedis } from '../support/redis.mjs';
import '../../scripts/need-redis.mjs';
import { manifest, read, root } from '../../scripts/run.mjs';

/** @typedef {Record<string, string[]>} Commands by a name for each */

const EXAMPLES = `node_modules/${manifest.name}/examples`;
const LOAD_PORTS = [`${EXAMPLES}/load-file.mjs`, `${EXAMPLES}/ports.ndjson`, 'port:'];
const NAMES = '{ createClient, writeExtraKey }';
const TRIAL = `writeExtraKey('k', [1], 60).then(() => createClient().get('k')).then((value) => console.log('read', value[0]));`;
const PROGRAMS = {
  'trial.mjs': `import ${NAMES} from '${manifest.name}';`,
  'trial.cjs': `const ${NAMES} = require('${manifest.name}');`,
};

/** @param {string} node @returns {Commands} */
export const onNode = (node) =>
  Object.fromEntries(Object.keys(PROGRAMS).map((file) => [file, [node, file]]));

/** Installs Bun and Deno in the project, from their makers' packages. @param {string} project */
export function onOtherHosts(project) {
  read(
    'npm',
    ['install', '--no-save', '--silent', '--ignore-scripts', '--prefix=hosts', ...hostPackages()],
    project,
  );
  const [bun, deno] = hostPackages().map((name) => join(project, 'hosts/node_modules', name));
  const permission = process.allowedNodeEnvironmentFlags.has('--permission')
    ? '--permission'
    : '--experimental-permission';
  const external = `--external:${manifest.name}`;
  read(
    join(root, 'node_modules/.bin/esbuild'),
    [
      'trial.mjs',
      '--bundle',
      '--platform=node',
      external,
      '--outfile=esbuild.cjs',
      '--log-level=warning',
    ],
    project,
  );
  read(
    join(bun, 'bin/bun'),
    ['build', 'trial.mjs', '--target=node', '--external', manifest.name, '--outfile=bun.mjs'],
    project,
  );
  return {
    Bun: [join(bun, 'bin/bun'), 'trial.mjs'],
    Deno: [
      join(deno, 'deno'),
      'run',
      '--allow-ffi',
      '--allow-env',
      `--allow-read=${project}`,
      '--no-prompt',
      'trial.mjs',
    ],
    'node --permission': [
      process.execPath,
      permission,
      '--allow-addons',
      `--allow-fs-read=${project}/*`,
      'trial.mjs',
    ],
    'an esbuild bundle': [process.execPath, 'esbuild.cjs'],
    'a bun build bundle': [process.execPath, 'bun.mjs'],
  };
}

function hostPackages() {
  const { platform, arch } = process;
  return [
    `@oven/bun-${platform}-${arch.replace('arm64', 'aarch64')}`,
    `@deno/${platform}-${arch}${platform === 'linux' ? '-glibc' : ''}`,
  ];
}

/** @param {string} project the folder that has the package in its node_modules */
export function writePrograms(project) {
  for (const [file, line] of Object.entries(PROGRAMS))
    writeFileSync(join(project, file), `${line}\n${TRIAL}`);
  cpSync(join(root, '__test__/protect/seeder.mjs'), join(project, 'seeder.mjs'));
}

/** Gives a function that runs a program in the project, and rejects if that fails or hangs. */
export function withoutCredentials(project, own) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(UPSTASH|KV_REST)_/.test(name),
  );
  const env = { ...Object.fromEntries(inherited), NO_COLOR: '1', ...own };
  return ([program, ...args], more) =>
    promisify(execFile)(program, args, { cwd: project, env: { ...env, ...more }, timeout: 60_000 });
}

async function withDatabase(project, trial) {
  const authority = createAuthority();
  const redis = await startRedis();
  const gateway = await startGateway(redis, { tls: authority.issue() });
  const execute = withoutCredentials(project, {
    ...environmentFor(gateway),
    NODE_EXTRA_CA_CERTS: authority.file,
  });
  try {
    await trial(execute, redis, gateway);
  } finally {
    gateway.stop();
    redis.stop();
  }
}

/**
 * @param {Commands} commands
 * @param {string} project
 */
export function tryInstalled(commands, project) {
  return withDatabase(project, async (execute, redis) => {
    const outputOf = async (/** @type {string[]} */ command) => (await execute(command)).stdout;
    for (const [name, command] of Object.entries(commands)) {
      await redis.run('FLUSHALL');
      assert.match(await outputOf(command), /^read 1$/m, name);
      assert.equal(await redis.run('GET', 'k'), '[1]');
      console.log(`${name}: wrote and read a key over HTTPS`);
    }
    assert.match(await outputOf(['npx', '--no', manifest.name, 'check']), /runs once +works/);
    console.log('check: passed');
    await outputOf([process.execPath, ...LOAD_PORTS]);
    assert.match(await redis.run('GET', 'port:santos'), /Brazil/);
    console.log('examples/load-file.mjs: loaded its file');
    await outputOf(['npx', '--no', manifest.name, 'dump', 'backup.jsonl']);
    await redis.run('FLUSHALL');
    await outputOf(['npx', '--no', manifest.name, 'restore', 'backup.jsonl']);
    assert.match(await redis.run('GET', 'port:santos'), /Brazil/);
    await outputOf(['npx', '--no', manifest.name, 'verify', 'backup.jsonl']);
    console.log('dump, restore and verify: brought the keys back');
  });
}

/** Runs an unedited seeder under each fault. @param {string} node @param {string} project */
export function tryRegister(node, project) {
  const env = {
    NODE_OPTIONS: `--import=${manifest.name}/register`,
    NODE_TEST_CONTEXT: 'child',
    WM_SEED_RETRY_DELAY_MS: '1',
  };
  return withDatabase(project, async (execute, redis, gateway) => {
    for (const [name, makeFault] of Object.entries(FAULTS)) {
      await redis.run('FLUSHALL');
      const finish = failEachStep(gateway, makeFault);
      await execute([node, 'seeder.mjs'], env);
      assert.equal(await finish(), 8);
      await assertWholeRun(redis);
      console.log(`register: a seeder and its child outlasted ${name} at each step`);
    }
  });
}

/** What a user with no database can do: each example, `serve` and `run`. */
export async function tryWithoutCredentials(node, project) {
  const [execute, cli] = [
    withoutCredentials(project),
    [node, `node_modules/.bin/${manifest.name}`],
  ];
  assert.match(
    (await execute([node, `${EXAMPLES}/seeder.mjs`])).stdout,
    /Read back: \{"state":"complete"\}/,
  );
  const servers = [execute([...cli, 'serve']), execute([...cli, 'serve'])];
  try {
    const variablesOf = async ({ child }) =>
      String(await once(child.stdout, 'data')).match(/(?<==)\S+/g);
    const [[url, token], [TARGET_URL, TARGET_TOKEN]] = await Promise.all(servers.map(variablesOf));
    const env = { ...environmentFor({ url, token }), TARGET_URL, TARGET_TOKEN };
    const loaded = await execute(
      [...cli, 'run', '--lock', 'ports', '--', node, ...LOAD_PORTS],
      env,
    );
    const copied = await execute([node, `${EXAMPLES}/copy-prefix.mjs`, 'port:'], env);
    assert.match(loaded.stdout + copied.stdout, /Loaded 3 records[^]*Copied 3 keys/);
    assert.match((await execute([...cli, 'status'], env)).stdout, /^ports +ok /m);
  } finally {
    for (const { child } of servers) child.kill();
    await Promise.all(servers);
  }
  console.log('with no credentials: each example, serve and run passed');
}
