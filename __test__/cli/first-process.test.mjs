// The tests of `run` again, with `run` as a container's first process.
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { UNSHARE } from '../support/harness.mjs';

if (spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'true']).status === 0) {
  process.env.RUN_AS_FIRST_PROCESS = '1';
  await import('./run.test.mjs');
} else {
  test('run as the first process', { skip: 'no PID namespace can be made here' });
}
