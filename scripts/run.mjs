// How the scripts run other programs. A program that fails throws.
import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
/** @type {{ name: string, version: string, napi: { targets: string[] } }} */
export const manifest = createRequire(import.meta.url)('../package.json');

/**
 * @param {string} program
 * @param {string[]} args
 * @param {import('node:child_process').ExecFileSyncOptions} [options]
 */
export function run(program, args, options) {
  // On Windows npm is a batch file, which only a shell can start.
  const shell = process.platform === 'win32' && program === 'npm';
  return execFileSync(program, args, { cwd: root, stdio: 'inherit', shell, ...options });
}

/**
 * Gives what the program prints.
 * @param {string} program
 * @param {string[]} args
 * @param {string} [cwd]
 */
export function read(program, args, cwd = root) {
  return String(
    run(program, args, { cwd, stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 2 ** 28 }),
  );
}
