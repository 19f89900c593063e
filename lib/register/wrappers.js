'use strict';
// The wrappers of `protectRequests()`. If the addon cannot load, they pass every request as it is.

const { readHttpArguments, urlOfInput } = require('./arguments.js');

/** @typedef {typeof import('./wrap-fetch.js') & typeof import('./wrap-http.js')} Wrappers */

/** @returns {Wrappers} */
function load() {
  try {
    require('../core/addon.js');
  } catch (failure) {
    return withoutAddon(/** @type {Error} */ (failure));
  }
  return { ...require('./wrap-fetch.js'), ...require('./wrap-http.js') };
}

/** @param {Error} failure @returns {Wrappers} */
function withoutAddon(failure) {
  let hasWarned = false;
  const warnOnce = (/** @type {unknown} */ url) => {
    if (hasWarned || !hasDatabaseOrigin(url)) return;
    hasWarned = true;
    console.warn(`WARNING: requests to the database are not protected. ${failure.message}`);
  };
  return {
    wrapFetch:
      (fetch) =>
      (...args) => {
        warnOnce(urlOfInput(args[0]));
        return fetch(...args);
      },
    wrapHttp:
      (original, { protocol }) =>
      (...args) => {
        warnOnce(readHttpArguments(args, protocol)?.url);
        return original(...args);
      },
  };
}

/** Rust decides this whenever it can run. @param {unknown} url */
function hasDatabaseOrigin(url) {
  const originOf = (/** @type {string} */ text) => URL.canParse(text) && new URL(text).origin;
  const { UPSTASH_REDIS_REST_URL, KV_REST_API_URL } = process.env;
  const database = originOf((UPSTASH_REDIS_REST_URL || KV_REST_API_URL || '').replace(/["']/g, ''));
  return Boolean(database) && typeof url === 'string' && originOf(url) === database;
}

module.exports = load();
