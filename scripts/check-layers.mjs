// Fails unless imports run one way: each Rust module imports only those above it in src/lib.rs or
// src/helpers/mod.rs, each folder of lib only those before it here, and no files import each other in
// a circle. Only `node` may use napi.
// usage: check-layers.mjs [CHECKOUT]
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { root } from './run.mjs';
import { readModules } from './rust-imports.mjs';

const LIB_FOLDERS = ['core', 'register', 'testing', 'cli'];
const checkout = process.argv[2] ?? root;
const read = (/** @type {string} */ file) => readFileSync(join(checkout, file), 'utf8');

/** @type {(file: string) => string[]} */
const modulesIn = (file) => read(file).match(/(?<=^(?:pub\S* )?mod )\w+/gm) ?? [];
const [layers, helpers] = ['src/lib.rs', 'src/helpers/mod.rs'].map(modulesIn);
const modules = readModules(join(checkout, 'src'));
const scripts = readdirSync(join(checkout, 'lib'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.js'))
  .map((name) => `lib/${name.replaceAll(sep, '/')}`)
  .map((file) => {
    const paths = read(file).match(/(?<=require\(')\.[^']*\.js(?=')/g) ?? [];
    return { file, imports: paths.map((path) => posix.join(file, '..', path)) };
  });

/** @param {(typeof modules)[number]} module */
function rustFaults({ file, path: [layer, helper], code, uses, passedOn }) {
  const upward = [...uses, ...passedOn.values()].flatMap(([first, second]) => {
    if (layers.indexOf(first) > layers.indexOf(layer)) return [first];
    const isInHelpers = first === 'helpers' && layer === first;
    return isInHelpers && helpers.indexOf(second) > helpers.indexOf(helper) ? [second] : [];
  });
  const faults = [...new Set(upward)].map((name) => `${file} imports ${name}`);
  if (layer !== 'node' && /\bnapi(_derive|_sys)?\b/.test(code)) faults.push(`${file} uses napi`);
  return faults;
}

/** @param {(typeof scripts)[number]} script */
function scriptFaults({ file, imports }) {
  const rankOf = (/** @type {string} */ path) => LIB_FOLDERS.indexOf(path.split('/')[1]);
  if (rankOf(file) < 0) return [`${file} is in none of the folders of lib`];
  const upward = imports.filter((path) => rankOf(path) < 0 || rankOf(path) > rankOf(file));
  return upward.map((path) => `${file} imports ${path}`);
}

/** @param {{ file: string, imports: string[] }[]} files */
function circles(files) {
  const unvisited = new Map(files.map(({ file, imports }) => [file, imports]));
  /** @param {string} file @param {string[]} trail @returns {string[]} */
  function visit(file, trail) {
    if (trail.includes(file)) return [[...trail.slice(trail.indexOf(file)), file].join(' → ')];
    const imports = unvisited.get(file) ?? [];
    unvisited.delete(file);
    return imports.flatMap((next) => visit(next, [...trail, file]));
  }
  return files.flatMap(({ file }) => visit(file, [])).map((circle) => `a circle: ${circle}`);
}

const upward = [...modules.flatMap(rustFaults), ...scripts.flatMap(scriptFaults)];
// An import against the layers makes many circles, which would hide it.
const faults = upward.length > 0 ? upward : circles([...modules, ...scripts]);
console.log(faults.length > 0 ? faults.join('\n') : `Imports run one way: ${layers.join(' ← ')}`);
process.exitCode = faults.length > 0 ? 1 : 0;
