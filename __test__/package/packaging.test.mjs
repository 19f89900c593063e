import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { packageFaults } from '../../scripts/package-faults.mjs';
import { manifest } from '../../scripts/run.mjs';
import { runScript } from '../support/harness.mjs';

const PLATFORMS = [
  'linux-x64-gnu',
  'linux-x64-musl',
  'linux-arm64-gnu',
  'linux-arm64-musl',
  'darwin-x64',
  'darwin-arm64',
  'win32-x64-msvc',
];
const BINARY = `seed-redis-native/${manifest.version} GLIBC_2.2.5 GLIBC_2.28`;
const TEXTS = [
  'README.md',
  'CHANGELOG.md',
  'LICENSE',
  'THIRD-PARTY-NOTICES.txt',
  'index.js',
  'index.d.ts',
  'register.js',
  'register.d.ts',
  'testing.js',
  'testing.d.ts',
  'lib',
  'docs',
  'examples',
];
const RELEASE = {
  'package.json': JSON.stringify(manifest),
  ...Object.fromEntries(TEXTS.map((name) => [name, ''])),
  ...Object.fromEntries(
    PLATFORMS.map((platform) => [`seed-redis-native.${platform}.node`, BINARY]),
  ),
};
const ARM = 'seed-redis-native.linux-arm64-gnu.node';

function faultsOfRelease(changes, tag = `v${manifest.version}`) {
  const folder = mkdtempSync(join(tmpdir(), 'seed-redis-native-package-'));
  for (const [name, content] of Object.entries({ ...RELEASE, ...changes })) {
    if (content !== null) writeFileSync(join(folder, name), content);
  }
  const faults = packageFaults(folder, { release: true, tag });
  rmSync(folder, { recursive: true });
  return faults;
}

test('a whole release has no faults', () => {
  assert.deepEqual(faultsOfRelease({}), []);
});

for (const [fault, changes, tag] of [
  [`${ARM} is missing`, { [ARM]: null }],
  [`${ARM} is not version ${manifest.version}`, { [ARM]: 'seed-redis-native/0.0.1' }],
  [`${ARM} needs glibc 2.34`, { [ARM]: `${BINARY} GLIBC_2.34` }],
  [`${ARM} is over 6000000 bytes`, { [ARM]: BINARY.padEnd(6_000_001) }],
  ['.env is of no use to users', { '.env': '' }],
  [
    'package.json has install',
    { 'package.json': JSON.stringify({ ...manifest, scripts: { install: 'make' } }) },
  ],
  [`the tag v0.0.1 does not match version ${manifest.version}`, {}, 'v0.0.1'],
]) {
  test(`a release is refused when ${fault}`, () => {
    assert.deepEqual(faultsOfRelease(changes, tag), [fault]);
  });
}

test('on another platform, loading says how to build from source', async () => {
  const { code, stderr } = await runScript(`
    Object.defineProperty(process, 'arch', { value: 'riscv64' });
    await import('seed-redis-native');`);
  assert.equal(code, 1);
  assert.match(stderr, /no working binary for \w+-riscv64.*install Rust.*npm run build/);
});
