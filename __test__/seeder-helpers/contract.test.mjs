import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { cases } from '../contract/cases.mjs';

for (const flags of [[], ['--fetch']]) {
  test(`every contract case passes ${flags}`, () => {
    const options = { cwd: new URL('../..', import.meta.url), encoding: 'utf8' };
    const check = spawnSync(
      process.execPath,
      ['__test__/contract/check.mjs', '.', ...flags],
      options,
    );
    assert.equal(check.stdout.trim(), `${cases.length} passed, 0 failed`);
  });
}
