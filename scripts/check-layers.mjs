// Fails unless each Rust module imports only those above it in src/lib.rs, and only `node` uses napi.
// usage: check-layers.mjs [SOURCE_FOLDER]
import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { root } from './run.mjs';

const source = process.argv[2] ?? join(root, 'src');
const codeOf = (/** @type {string} */ file) =>
  readFileSync(join(source, file), 'utf8').replace(/^\s*\/\/.*/gm, '');
/** @type {string[]} */
const layers = codeOf('lib.rs').match(/(?<=mod )\w+/g) ?? [];

/** @param {string} file */
function faultsIn(file) {
  const code = codeOf(file);
  const parts = file.replace(/\.rs$/, '').replace(/.mod$/, '').split(sep);
  // As many `super`s as the module is deep reach the crate's root too.
  const toRoot = `(?:crate|(?<!super::)super(?:::super){${parts.length - 1},})`;
  const faults = [];
  for (const [, target] of code.matchAll(new RegExp(`\\b${toRoot}::(\\{[^;]*|\\w+)`, 'g'))) {
    for (const name of target.match(/\w+/g) ?? []) {
      if (layers.indexOf(name) > layers.indexOf(parts[0])) faults.push(`${file} imports ${name}`);
    }
  }
  if (parts[0] !== 'node' && /\bnapi(_derive|_sys)?\b/.test(code)) faults.push(`${file} uses napi`);
  return faults;
}

const files = readdirSync(source, { recursive: true, encoding: 'utf8' });
const faults = files.filter((file) => file.endsWith('.rs') && file !== 'lib.rs').flatMap(faultsIn);
console.log(faults.length > 0 ? faults.join('\n') : `Imports run one way: ${layers.join(' ← ')}`);
process.exitCode = faults.length > 0 ? 1 : 0;
