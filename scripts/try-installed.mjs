// Writes and reads a key over HTTPS with an installed package, in each way that it can be loaded.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { assertWholeRun, FAULTS, failEachStep } from '../__test__/protect/whole-run.mjs';
import { createAuthority } from '../__test__/support/certificates.mjs';
import { environmentFor, startGateway } from '../__test__/support/gateway.mjs';
import { startRedis } from '../__test__/support/redis.mjs';
import './need-redis.mjs';
import { manifest, read, root } from './run.mjs';

/** @typedef {Record<string, string[]>} Commands by a name for each */

/** The package's first name, which programs keep through an npm alias. */
export const ALIAS = 'seed-redis';
const NAMES = '{ createClient, writeExtraKey }';
const TRIAL = `writeExtraKey('k', [1], 60).then(() => createClient().get('k')).then((value) => console.log('read', value[0]));`;
const PROGRAMS = {
  'trial.mjs': `import ${NAMES} from '${manifest.name}';`,
  'trial.cjs': `const ${NAMES} = require('${manifest.name}');`,
  'alias.mjs': `import ${NAMES} from '${ALIAS}';`,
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
  const examples = join(project, 'node_modules', manifest.name, 'examples');
  cpSync(examples, join(project, 'examples'), { recursive: true });
}

/**
 * @typedef {(command: string[], env?: object) => Promise<{ stdout: string, stderr: string }>} Execute
 *   runs a program in the project, and rejects if it fails or hangs
 * @param {string} project
 * @param {(execute: Execute, redis: Awaited<ReturnType<typeof startRedis>>, gateway: object) => Promise<void>} trial
 */
export async function withDatabase(project, trial) {
  const authority = createAuthority();
  const redis = await startRedis();
  const gateway = await startGateway(redis, { tls: authority.issue() });
  const env = {
    ...process.env,
    ...environmentFor(gateway),
    NODE_EXTRA_CA_CERTS: authority.file,
    NO_COLOR: '1',
  };
  /** @type {Execute} */
  const execute = ([program, ...args], more) =>
    promisify(execFile)(program, args, { cwd: project, env: { ...env, ...more }, timeout: 60_000 });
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
    await outputOf([process.execPath, 'examples/load-file.mjs', 'examples/ports.ndjson', 'port:']);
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
