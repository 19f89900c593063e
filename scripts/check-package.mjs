// Installs the package outside the checkout, as a user would, and tries it there.
// usage: check-package.mjs [--release] [--tag vX.Y.Z] [--node PATH]... [TARBALL | git+file://…]
// With no tarball it packs one. Each --node also runs the trial.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { packageFaults } from './package-faults.mjs';
import { read, root, run } from './run.mjs';
import { tryInstalled } from './try-installed.mjs';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    release: { type: 'boolean' },
    tag: { type: 'string' },
    node: { type: 'string', multiple: true, default: [] },
  },
});
const project = mkdtempSync(join(tmpdir(), 'seed-redis-native-user-'));
process.once('exit', () => rmSync(project, { recursive: true }));
writeFileSync(join(project, 'package.json'), '{ "private": true }');

const pack = () => read('npm', ['pack', '--silent', '--pack-destination', project]).trim();
const source = positionals[0] ?? join(project, pack());
const install = ['install', '--no-audit', '--no-fund'];
if (source.startsWith('git+')) {
  run('npm', [...install, source], { cwd: project });
} else {
  const tarball = resolve(source);
  run('npx', ['publint', 'run', '--strict', tarball]);
  run('npx', ['attw', '--format=ascii', tarball]);
  run('npm', [...install, '--ignore-scripts', '--omit=optional', tarball], { cwd: project });
}

const installed = join(project, 'node_modules/seed-redis-native');
const faults = packageFaults(installed, flags);
if (faults.length > 0) {
  console.error(`The package is refused:\n  ${faults.join('\n  ')}`);
  process.exit(1);
}

for (const node of [process.execPath, ...flags.node]) {
  console.log(`\n${node} ${read(node, ['--version']).trim()}`);
  await tryInstalled(node, project);
  for (const transport of [[], ['--fetch']]) {
    run(node, [join(root, '__test__/contract/check.mjs'), installed, ...transport]);
  }
}
