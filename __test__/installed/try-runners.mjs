// Runs a user's test file on an installed package, under node:test, Jest and Vitest.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { read, root } from '../../scripts/run.mjs';
import { withoutCredentials } from './try-installed.mjs';

/** Vitest 5 needs Node 22. */
const PACKAGES = ['jest@30', 'vitest@4'];
const COMMANDS = {
  Jest: ['jest', '--detectOpenHandles'],
  Vitest: ['vitest', 'run', '--globals'],
};

/** A runner that fails, or that does not exit by itself, throws. @param {string} project */
export async function tryRunners(project) {
  const install = ['install', '--no-save', '--silent', '--ignore-scripts', '--prefix=runners'];
  read('npm', [...install, ...PACKAGES], project);
  cpSync(join(root, '__test__/installed/runners'), project, { recursive: true });

  const execute = withoutCredentials(project);
  const { stdout: report } = await execute([
    process.execPath,
    '--test',
    '--test-reporter=tap',
    'faults.test.cjs',
  ]);
  assert.match(report, /^# pass 1$/m);
  console.log('node:test: passed and exited');
  for (const [name, [program, ...args]] of Object.entries(COMMANDS)) {
    for (const TIMERS of ['real', 'fake']) {
      const command = [join(project, 'runners/node_modules/.bin', program), ...args];
      const { stdout, stderr } = await execute(command, { TIMERS });
      assert.match(stdout + stderr, /Tests:? +5 passed/);
      assert.doesNotMatch(stdout + stderr, /open handle|did not exit|prevents/);
      console.log(`${name}, imported under ${TIMERS} timers: passed and exited`);
    }
  }
}
