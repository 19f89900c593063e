// What must hold of an unpacked package before anyone installs it.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseTriple } from '@napi-rs/cli';

const REQUIRED = [
  'package.json',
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
const NEVER_IN_MANIFEST = ['dependencies', 'optionalDependencies', 'peerDependencies'];
const INSTALL_SCRIPTS = ['preinstall', 'install', 'postinstall'];
const LARGEST_BINARY = 6_000_000;
const OLDEST_GLIBC_MINOR = 28;

/**
 * @param {string} folder
 * @param {{ release?: boolean, tag?: string }} [wanted] a release has a binary for every target
 * @returns {string[]}
 */
export function packageFaults(folder, { release, tag } = {}) {
  const manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  /** @type {string[]} */
  const binaries = manifest.napi.targets.map(
    (/** @type {string} */ target) =>
      `seed-redis-native.${parseTriple(target).platformArchABI}.node`,
  );
  const present = binaries.filter((name) => existsSync(join(folder, name)));
  const [files, faults] = [readdirSync(folder), /** @type {string[]} */ ([])];

  for (const name of [...REQUIRED, ...(release ? binaries : [])]) {
    if (!files.includes(name)) faults.push(`${name} is missing`);
  }
  for (const name of files) {
    if (![...REQUIRED, ...binaries].includes(name)) faults.push(`${name} is of no use to users`);
  }
  if (present.length === 0) faults.push('there is no binary');
  for (const name of [...NEVER_IN_MANIFEST, ...INSTALL_SCRIPTS]) {
    if (manifest[name] ?? manifest.scripts?.[name]) faults.push(`package.json has ${name}`);
  }
  if (tag && tag !== `v${manifest.version}`) {
    faults.push(`the tag ${tag} does not match version ${manifest.version}`);
  }
  for (const name of present) {
    const bytes = readFileSync(join(folder, name), 'latin1');
    faults.push(...binaryFaults(bytes, manifest.version, release).map((why) => `${name} ${why}`));
  }
  return faults;
}

/**
 * Reads the bytes, since another platform's binary cannot be loaded.
 * @param {string} bytes
 * @param {string} version
 * @param {boolean} [release] a local build may need the local C library
 */
function binaryFaults(bytes, version, release) {
  const faults = [];
  if (bytes.length > LARGEST_BINARY) faults.push(`is over ${LARGEST_BINARY} bytes`);
  // The user agent has the version from Cargo.toml.
  if (!bytes.includes(`seed-redis-native/${version}`)) faults.push(`is not version ${version}`);
  const minors = [...bytes.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
  const needed = Math.max(...minors);
  if (release && needed > OLDEST_GLIBC_MINOR) faults.push(`needs glibc 2.${needed}`);
  return faults;
}
