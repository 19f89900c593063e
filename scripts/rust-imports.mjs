// Which Rust files each Rust file imports, read from their text.
import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';

/**
 * @typedef {object} Module
 * @property {string} file
 * @property {string[]} path from the crate's root
 * @property {string} code without comments and inline tests
 * @property {string[][]} uses the paths that it names, from the crate's root
 * @property {Map<string, string[]>} passedOn the paths of its `pub use`s, by name
 */

/** `a::{b, c::d}` as `a::b` and `a::c::d`. @param {string} tree @returns {string[]} */
function flatten(tree) {
  const spread = (/** @type {string} */ _, /** @type {string} */ start, list = '') =>
    list.replace(/(^|,)(?=[^,])/g, `$1${start}`);
  const flatter = tree.replace(/([\w:]*)\{([^{}]*)\}/, spread);
  return flatter === tree ? tree.split(',').filter(Boolean) : flatten(flatter);
}

/** @param {string} folder @param {string} file @returns {Module} */
function read(folder, file) {
  const code = readFileSync(join(folder, file), 'utf8')
    .replace(/^\s*\/\/.*/gm, '')
    .replace(/^mod tests \{[^]*?^\}/gm, '');
  const path = file
    .replace(/(\bmod)?\.rs$/, '')
    .split(sep)
    .filter(Boolean);
  const starts = ['crate', 'super', 'self', ...(code.match(/(?<=\bmod )\w+(?=;)/g) ?? [])];
  const named = new RegExp(
    `(pub\\S* use )?(?<![\\w:])((?:${starts.join('|')})::[\\w:]*(\\{[^;]*)?)`,
    'g',
  );
  /** @type {Module} */
  const module = { file, path, code, uses: [], passedOn: new Map() };
  for (const [, isPassedOn, tree] of code.matchAll(named)) {
    for (const words of flatten(tree.replace(/ as \w+|\s/g, '')).map((it) => it.split('::'))) {
      const climbed = words.filter((word) => word === 'super').length;
      const start = words[0] === 'crate' ? [] : path.slice(0, Math.max(0, path.length - climbed));
      const target = [...start, ...words.filter((word) => !/^(crate|super|self)$/.test(word))];
      const name = target.at(-1) ?? '';
      if (isPassedOn) module.passedOn.set(name, target);
      const isUsedHere = !isPassedOn || code.split(new RegExp(`\\b${name}\\b`)).length > 2;
      if (isUsedHere) module.uses.push(target);
    }
  }
  return module;
}

/**
 * Every file but `lib.rs`, with the files that define what it uses.
 * @param {string} folder
 */
export function readModules(folder) {
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).toSorted();
  const sources = files.filter((file) => file.endsWith('.rs') && file !== 'lib.rs');
  const modules = sources.map((file) => read(folder, file));
  const byPath = new Map(modules.map((module) => [module.path.join('::'), module]));

  /** @param {string[]} target @returns {string[]} */
  function definerOf(target) {
    for (let length = target.length; length > 0; length -= 1) {
      const module = byPath.get(target.slice(0, length).join('::'));
      const origin = module?.passedOn.get(target[length]);
      if (module) return origin ? definerOf(origin) : [module.file];
    }
    return [];
  }

  return modules.map((module) => ({
    ...module,
    imports: [...new Set(module.uses.flatMap(definerOf))].filter((it) => it !== module.file),
  }));
}
