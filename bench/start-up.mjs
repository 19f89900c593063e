// What `register` adds to the start of a process.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { root } from '../scripts/run.mjs';
import { median } from './table.mjs';

const STARTS = 40;
const SMALL_MODULE = fileURLToPath(new URL('values.mjs', import.meta.url));

/** @param {string} NODE_OPTIONS */
function timeOfStart(NODE_OPTIONS) {
  const before = performance.now();
  execFileSync(process.execPath, [SMALL_MODULE], { cwd: root, env: { NODE_OPTIONS } });
  return performance.now() - before;
}

/** @type {import('./workloads.mjs').Workload} */
export const register = {
  bytes: 0,
  keys: () => [],
  async run() {
    const added = () => timeOfStart('--import=seed-redis-native/register') - timeOfStart('');
    return { ms: median(Array.from({ length: STARTS }, added)) };
  },
};
