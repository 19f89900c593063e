// Installs the package outside the checkout, as a user would, and tries it there.
// usage: check-package.mjs [--release] [--hosts] [--tag vX.Y.Z] [--node PATH]... [TARBALL | git+file://…]
// With no tarball it packs one. Each --node also runs the trial, and --hosts runs it on Bun, on
// Deno, under Node's permission model, from bundles, and under three test runners.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { packageFaults } from '../../scripts/package-faults.mjs';
import { read, root, run } from '../../scripts/run.mjs';
import {
  onNode,
  onOtherHosts,
  tryInstalled,
  tryRegister,
  tryWithoutCredentials,
  writePrograms,
} from './try-installed.mjs';
import { tryRunners } from './try-runners.mjs';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    release: { type: 'boolean' },
    hosts: { type: 'boolean' },
    tag: { type: 'string' },
    node: { type: 'string', multiple: true, default: [] },
  },
});
const project = mkdtempSync(join(tmpdir(), 'seed-redis-native-user-'));
process.once('exit', () => rmSync(project, { recursive: true }));
writeFileSync(join(project, 'package.json'), '{ "private": true }');

const pack = () => read('npm', ['pack', '--silent', '--pack-destination', project]).trim();
const source = positionals[0] ?? join(project, pack());
const installed = join(project, 'node_modules/seed-redis-native');
const install = ['install', '--no-audit', '--no-fund'];
if (source.startsWith('git+')) {
  // npm 12 refuses a git URL without this.
  run('npm', [...install, source], {
    cwd: project,
    env: { ...process.env, npm_config_allow_git: 'all' },
  });
} else {
  const tarball = resolve(source);
  run('npx', ['publint', 'run', '--strict', tarball]);
  run('npx', ['attw', '--format=ascii', tarball]);
  run('npm', [...install, '--ignore-scripts', '--omit=optional', tarball], { cwd: project });
}

const faults = packageFaults(installed, flags);
if (faults.length > 0) {
  console.error(`The package is refused:\n  ${faults.join('\n  ')}`);
  process.exit(1);
}

writePrograms(project);
if (flags.hosts) {
  await tryInstalled(onOtherHosts(project), project);
  await tryRunners(project);
}
for (const node of [process.execPath, ...flags.node]) {
  console.log(`\n${node} ${read(node, ['--version']).trim()}`);
  await tryInstalled(onNode(node), project);
  await tryRegister(node, project);
  await tryWithoutCredentials(node, project);
  for (const transport of [[], ['--fetch']]) {
    run(node, [join(root, '__test__/contract/check.mjs'), installed, ...transport]);
  }
}
