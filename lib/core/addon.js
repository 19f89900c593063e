'use strict';
// Loads the binary for this platform from inside the package.

const { readFileSync } = require('node:fs');

/**
 * An export of `src/node/exports/`. It reads the call's arguments, and settles the call.
 * @typedef {(call: object) => void} Export
 * @typedef {Exclude<keyof typeof import('../../index.js'), 'default' | 'verifySeedKey' | 'withRetry' | 'wrapFetch' | 'protectRequests' | 'isRedisError' | 'PERMANENT_4XX_STATUSES'>} TopLevel
 * @typedef {Exclude<keyof import('../../index.js').Client, 'pipeline' | 'scan' | 'entries' | 'requester'>} Method
 * @typedef {'request' | 'syncToken' | 'setSyncToken' | 'scanPage' | 'entriesPage' | 'openAudit' | 'auditRow' | 'compareRows' | 'countExisting' | 'closeAudit' | 'backOff' | 'checkRetryArguments' | 'permanentStatuses' | 'checkFetchArguments' | 'isDatabaseUrl' | 'forwardRequest' | 'checkDatabase' | 'beginRun' | 'endRun'} Step
 *
 * @typedef {object} Plumbing
 * @property {(findCall: (id: number) => object, resource: { hasRef(): boolean }, wantsDebug: boolean) => object} openThread
 * @property {(call: object, ticket: number, value: unknown) => void} answer
 * @property {(call: object) => object} newCancellation
 * @property {(token: object) => void} cancel
 * @property {(call: object, sink: object, item: unknown) => boolean | null} offerItem
 * @property {(call: object, sink: object, failed: boolean, thrown: unknown) => void} endFeed
 */

/** Only a hint, since a sandbox may hide the file. `process.report` would be too slow. */
function seemsMusl() {
  try {
    return readFileSync('/usr/bin/ldd', 'latin1').includes('musl');
  } catch {
    return false;
  }
}

/** The names that napi may give this platform's binary, with the most likely name first. */
function platformNames() {
  const name = `${process.platform}-${process.arch}`;
  if (process.platform === 'win32') return [`${name}-msvc`];
  if (process.platform !== 'linux') return [name];
  return (seemsMusl() ? ['musl', 'gnu'] : ['gnu', 'musl']).map((libc) => `${name}-${libc}`);
}

/** @returns {Record<TopLevel | Method | Step, Export> & Plumbing} */
function load() {
  const platforms = platformNames();
  /** @type {any[]} */
  const failures = [];
  for (const platform of platforms) {
    try {
      // The path is in a variable so that bundlers do not try to resolve it.
      const file = `../../seed-redis-native.${platform}.node`;
      return require(file);
    } catch (failure) {
      failures.push(failure);
    }
  }
  const cause = failures.find(({ code }) => code !== 'MODULE_NOT_FOUND');
  let advice = `could not load its binary for ${platforms[0]}: ${cause?.message}`;
  if (cause?.code === 'ERR_DLOPEN_DISABLED') {
    advice = 'is a native addon, and addons are off. With --permission, add --allow-addons.';
  } else if (!cause) {
    advice =
      `has no working binary for ${platforms[0]}. In a bundle, mark the package as external. ` +
      'To build a binary from source, install Rust, run "npm run build" and "npm pack" in a ' +
      'clone of the repository, and install that tarball.';
  }
  throw new Error(`seed-redis-native ${advice}`, { cause: cause ?? failures[0] });
}

exports.addon = load();
