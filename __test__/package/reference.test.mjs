// Keeps the manual in step with index.d.ts.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { manifest, root } from '../../scripts/run.mjs';

const read = (file) => readFileSync(join(root, file), 'utf8');
const types = read('index.d.ts').replace(/\/\*\*.*?\*\//gs, '');
/** A declaration, up to the next one. */
const blockOf = (name) =>
  types
    .split(/^export (?:interface|type|function|const) /m)
    .find((block) => new RegExp(`^${name}\\b`).test(block));
const fieldsOf = (name) => blockOf(name).match(/(?<=^ +(?:readonly )?)\w+(?=\??:)/gm) ?? [];

/** Each function and method as `name(argument, optional?)`. */
function declaredSignatures() {
  const methods = blockOf('Client').replace(/^ {2}(?=\w+[<(])/gm, 'export function ');
  let text = (types + methods).replaceAll('=>', '');
  // Takes out all that is nested, so that only the outer list of arguments is left.
  for (const nested of [/<[^<>]*>/g, /(?<!\w)\([^()]*\)/g]) {
    while (text.match(nested)) text = text.replace(nested, '');
  }
  return [...text.matchAll(/^export function (\w+)\(([^()]*)\)/gm)].map(([, name, list]) => {
    const names = list.replace(/\{[^{}]*\}/g, '').match(/[.\w]+\??(?=:)/g) ?? [];
    return `${name}(${names.join(', ')})`;
  });
}

test('the API reference has exactly the declared signatures', () => {
  const reference = read('docs/api.md');
  const documented = new Set(reference.match(/(?<=^(?:\| )?`|of `)\w+\([^`]*\)(?=`)/gm));
  // The client's name for redisPipeline is declared by reference, and overloads stand once.
  const declared = new Set([...declaredSignatures(), 'pipeline(commands, options?)']);
  for (const overload of ['readSeedSnapshot(key, options)', 'redisPipeline(commands, options)']) {
    assert.ok(declared.delete(overload));
  }
  assert.deepEqual(documented, declared);
  for (const name of [...types.match(/(?<=^export const )\w+/gm), 'requester']) {
    assert.match(reference, new RegExp(`\`${name}[\`(]`));
  }
});

test('every option and every field of an error is in the manual', () => {
  const named = (pattern) =>
    types.match(new RegExp(`(?<=^export (?:interface|type) )(?:${pattern})\\b`, 'gm'));
  for (const [page, blocks] of [
    ['docs/options.md', named('(?!Call)\\w+Options|Settings|Cancellable|ScanFilter|Stats|Attempt')],
    ['docs/errors.md', named('\\w+Error')],
  ]) {
    assert.ok(blocks.length >= 4);
    for (const field of blocks.flatMap(fieldsOf))
      assert.ok(read(page).includes(`\`${field}\``), `${field} in ${page}`);
  }
});

test('every link in the manual leads somewhere, in the installed package too', () => {
  for (const page of [
    'README.md',
    'CHANGELOG.md',
    ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`),
  ]) {
    for (const [link, path, anchor] of read(page).matchAll(/\]\(([^)#]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      assert.ok(existsSync(join(root, target)), `${link} in ${page}`);
      assert.ok(
        ['README.md', ...manifest.files].includes(target.split('/')[0]),
        `${link} is shipped`,
      );
      const anchors = read(target)
        .match(/(?<=^#+ ).*/gm)
        ?.map((title) =>
          title
            .toLowerCase()
            .replace(/[^\w ]/g, '')
            .replaceAll(' ', '-'),
        );
      assert.ok(!anchor || anchors.includes(anchor), `${link} in ${page}`);
    }
  }
});

test('the pages for users point to nothing that the installed package lacks', () => {
  const forContributors = ['architecture.md', 'performance.md', 'releasing.md'];
  for (const name of readdirSync(join(root, 'docs'))) {
    const page = read(`docs/${name}`);
    // The migration guide names the files of worldmonitor.
    if (![...forContributors, 'migrating.md', 'differences.md'].includes(name))
      assert.doesNotMatch(page, /`(src|scripts|bench|__test__)\/|npm run/, name);
  }
});

test('the Windows binary needs no C runtime, and its job runs the command line', () => {
  assert.match(
    read('.cargo/config.toml'),
    /\[target\.x86_64-pc-windows-msvc\]\nrustflags = .*\+crt-static/,
  );
  assert.match(
    read('.github/workflows/release.yml'),
    /== 'Windows'\n +run: \|\n.*\n.*cli\/main\.js/,
  );
});
