// Fails unless each Rust module imports only those above it in src/lib.rs, no files import each
// other in a circle, and only `node` uses napi.
// usage: check-layers.mjs [SOURCE_FOLDER]
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './run.mjs';
import { readModules } from './rust-imports.mjs';

const source = process.argv[2] ?? join(root, 'src');
/** @type {string[]} */
const layers = readFileSync(join(source, 'lib.rs'), 'utf8').match(/(?<=^(?:pub )?mod )\w+/gm) ?? [];
const modules = readModules(source);

/** @param {(typeof modules)[number]} module */
function layerFaults({ file, path: [layer], code, uses, passedOn }) {
  const named = new Set([...uses, ...passedOn.values()].map(([first]) => first));
  const upward = [...named].filter((name) => layers.indexOf(name) > layers.indexOf(layer));
  const faults = upward.map((name) => `${file} imports ${name}`);
  if (layer !== 'node' && /\bnapi(_derive|_sys)?\b/.test(code)) faults.push(`${file} uses napi`);
  return faults;
}

function circles() {
  const unvisited = new Map(modules.map(({ file, imports }) => [file, imports]));
  /** @param {string} file @param {string[]} trail @returns {string[]} */
  function visit(file, trail) {
    if (trail.includes(file)) return [[...trail.slice(trail.indexOf(file)), file].join(' → ')];
    const imports = unvisited.get(file) ?? [];
    unvisited.delete(file);
    return imports.flatMap((next) => visit(next, [...trail, file]));
  }
  return modules.flatMap(({ file }) => visit(file, [])).map((circle) => `a circle: ${circle}`);
}

const upward = modules.flatMap(layerFaults);
// An import against the layers makes many circles, which would hide it.
const faults = upward.length > 0 ? upward : circles();
console.log(faults.length > 0 ? faults.join('\n') : `Imports run one way: ${layers.join(' ← ')}`);
process.exitCode = faults.length > 0 ? 1 : 0;
