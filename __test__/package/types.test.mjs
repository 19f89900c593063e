import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import * as imported from 'seed-redis-native';
import { root } from '../../scripts/run.mjs';

const COMPILATIONS = {
  'a TypeScript consumer compiles under strict': '--types node __test__/package/consumer.mts',
  'and under exactOptionalPropertyTypes':
    '--exactOptionalPropertyTypes --types node __test__/package/consumer.mts',
  "the declarations compile without Node's": 'index.d.ts testing.d.ts',
};

function compile(rest) {
  const tsc = `npx tsc --ignoreConfig --strict --noEmit --module nodenext --target es2022 ${rest}`;
  const { status, stdout } = spawnSync(tsc, { shell: true, cwd: root, encoding: 'utf8' });
  assert.deepEqual([status, stdout], [0, '']);
}

for (const [name, rest] of Object.entries(COMPILATIONS)) test(name, () => compile(rest));

test('every recipe compiles under strict', (t) => {
  // Inside the package, its own name resolves.
  mkdirSync(join(root, 'target'), { recursive: true });
  const folder = mkdtempSync(join(root, 'target', 'recipes-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const page = readFileSync(join(root, 'docs/recipes.md'), 'utf8');
  const [start, ...recipes] = page.match(/(?<=^```js\n).*?(?=^```)/gms);
  assert.ok(recipes.length > 10);
  const files = recipes.map((recipe, at) => {
    writeFileSync(join(folder, `${at}.mts`), start + recipe);
    return join(folder, `${at}.mts`);
  });
  compile(`--skipLibCheck --types node ${files.join(' ')}`);
});

test('import, require and index.d.ts have the same exports', () => {
  const required = createRequire(import.meta.url)('seed-redis-native');
  const types = readFileSync(new URL('../../index.d.ts', import.meta.url), 'utf8');
  const declared = new Set(types.match(/(?<=^export (function|const) )\w+/gm));
  assert.deepEqual(new Set(Object.keys(required)), declared);
  for (const name of declared) assert.equal(imported[name], required[name], name);
});
