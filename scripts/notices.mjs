// Writes THIRD-PARTY-NOTICES.txt: the licences of the crates that are linked into any binary.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { manifest, read, root } from './run.mjs';

/** @typedef {{ name: string, version: string, license: string, authors: string[], manifest_path: string }} Crate */

const LICENCE_FILE = /^(licen[cs]e|copying|copyright|notice)/i;
const INTRODUCTION = `The seed-redis-native binaries contain the Rust standard library (MIT OR Apache-2.0, copyright
The Rust Project Developers) and the crates below, each under its own licence.`;

const targets = manifest.napi.targets.map((target) => `--target=${target}`);
const tree = ['tree', '--locked', '--edges=normal,no-proc-macro', '--prefix=none', ...targets];
const linked = new Set(read('cargo', tree).match(/^\S+ v\S+/gm));
/** @type {Crate[]} */
const known = JSON.parse(read('cargo', ['metadata', '--locked', '--format-version=1'])).packages;
const crates = known.filter(
  ({ name, version }) => name !== manifest.name && linked.has(`${name} v${version}`),
);

/** @param {Crate} crate */
function licenceTexts({ manifest_path: path, license, authors }) {
  const texts = readdirSync(dirname(path), { withFileTypes: true })
    .filter((file) => file.isFile() && LICENCE_FILE.test(file.name))
    .map((file) =>
      readFileSync(join(dirname(path), file.name), 'utf8')
        .replaceAll('\r', '')
        .trim(),
    );
  if (texts.length > 0) return texts.toSorted();
  return [`Under the ${license} licence, with no licence file. Authors: ${authors.join(', ')}`];
}

/** Many crates share a text, which then stands once. @type {Map<string, { text: string, users: string[] }>} */
const sections = new Map();
for (const crate of crates) {
  for (const text of licenceTexts(crate)) {
    const words = text.replace(/\s+/g, ' ');
    const section = sections.get(words) ?? { text, users: [] };
    section.users.push(`${crate.name} ${crate.version} (${crate.license})`);
    sections.set(words, section);
  }
}

const rule = '='.repeat(80);
const body = [...sections.values()].map(({ text, users }) =>
  [rule, ...users, rule, text].join('\n'),
);
writeFileSync(join(root, 'THIRD-PARTY-NOTICES.txt'), `${[INTRODUCTION, ...body].join('\n\n')}\n`);
