'use strict';
// Loads the binary for this platform from inside the package.

const { existsSync, readFileSync } = require('node:fs');

/**
 * @typedef {object} Bridge see src/node/bridge.rs
 * @property {(call: object, id: number, helper: string, wantsTraces: boolean) => void} start
 * @property {(call: object, ticket: number, value: unknown) => void} answer
 * @property {() => object} newCancellation
 * @property {(token: object) => void} cancel
 */

/** The platform as napi spells it in a binary's name. */
function platformName() {
  const name = `${process.platform}-${process.arch}`;
  if (process.platform === 'win32') return `${name}-msvc`;
  if (process.platform !== 'linux') return name;
  // `process.report` also knows the C library, but takes longer than a first write.
  const isMusl =
    existsSync('/usr/bin/ldd') && readFileSync('/usr/bin/ldd', 'utf8').includes('musl');
  return `${name}-${isMusl ? 'musl' : 'gnu'}`;
}

const platform = platformName();
try {
  /** @type {new (findCall: (id: number) => object) => Bridge} */
  exports.Bridge = require(`../seed-redis-native.${platform}.node`).Bridge;
} catch (cause) {
  throw new Error(
    `seed-redis-native has no working binary for ${platform}. To build one from source, install Rust, ` +
      'run "npm run build" and "npm pack" in a clone of the repository, and install that tarball.',
    { cause },
  );
}
