// Builds the release binary, first installing the build tools if this is a fresh clone.
// usage: build.mjs [--if-missing] [arguments for `napi build`]
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { root, run } from './run.mjs';

const IF_MISSING = '--if-missing';
const args = process.argv.slice(2);

function binaryLoads() {
  try {
    return Boolean(createRequire(import.meta.url)('../lib/core/addon.js'));
  } catch {
    return false;
  }
}

const napi = join(root, 'node_modules/@napi-rs/cli/dist/cli.js');
// Without scripts, or `prepare` would start this one again.
if (!existsSync(napi)) run('npm', ['ci', '--ignore-scripts', '--include=dev', '--loglevel=error']);

if (!(args.includes(IF_MISSING) && binaryLoads())) {
  const extra = args.filter((arg) => arg !== IF_MISSING);
  run(process.execPath, [napi, 'build', '--platform', '--release', '--binary-only', ...extra]);
}
