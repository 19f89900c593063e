import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import * as imported from 'seed-redis-native';

const COMPILATIONS = {
  'a TypeScript consumer compiles under strict': '--types node __test__/package/consumer.mts',
  'and under exactOptionalPropertyTypes':
    '--exactOptionalPropertyTypes --types node __test__/package/consumer.mts',
  "the declarations compile without Node's": 'index.d.ts',
};
for (const [name, rest] of Object.entries(COMPILATIONS)) {
  test(name, () => {
    const tsc = `npx tsc --ignoreConfig --strict --noEmit --module nodenext --target es2022 ${rest}`;
    const { status, stdout } = spawnSync(tsc, {
      shell: true,
      cwd: new URL('../..', import.meta.url),
      encoding: 'utf8',
    });
    assert.deepEqual([status, stdout], [0, '']);
  });
}

test('import, require and index.d.ts have the same exports', () => {
  const required = createRequire(import.meta.url)('seed-redis-native');
  const types = readFileSync(new URL('../../index.d.ts', import.meta.url), 'utf8');
  const declared = new Set(types.match(/(?<=^export (function|const) )\w+/gm));
  assert.deepEqual(new Set(Object.keys(required)), declared);
  for (const name of declared) assert.equal(imported[name], required[name], name);
});
