'use strict';
// Replaces `fetch` and the request functions of `http` and `https` with wrappers. `register` is
// loaded into every process, so the wrappers and the addon are loaded only at the first request.

const { syncBuiltinESMExports } = require('node:module');
const { isProtected, markProtected } = require('../core/protected-mark.js');

/** @typedef {typeof import('./wrappers.js')} Wrappers */

/**
 * @param {any} owner
 * @param {string} name
 * @param {(wrappers: Wrappers, original: any) => Function} wrap
 */
function replace(owner, name, wrap) {
  const original = owner[name];
  /** @type {Function | undefined} */
  let wrapped;
  if (typeof original !== 'function') return;
  // A proxy keeps the function's name, length and properties.
  owner[name] = new Proxy(original, {
    apply: (_, __, args) => (wrapped ??= wrap(require('./wrappers.js'), original))(...args),
  });
}

function protectRequests() {
  if (isProtected()) return;
  markProtected();

  replace(globalThis, 'fetch', ({ wrapFetch }, fetch) => wrapFetch(fetch));
  const modules = { 'http:': require('node:http'), 'https:': require('node:https') };
  for (const [protocol, module] of Object.entries(modules)) {
    const { request } = module;
    for (const name of ['request', 'get']) {
      replace(module, name, ({ wrapHttp }, original) =>
        wrapHttp(original, { protocol, request, endsRequest: name === 'get' }),
      );
    }
  }
  syncBuiltinESMExports();
}

module.exports = { protectRequests };
