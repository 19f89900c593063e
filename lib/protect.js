'use strict';
// Replaces `fetch` and the request functions of `http` and `https` with wrappers. `register` is
// loaded into every process, so the addon is loaded only at the first request.

const { syncBuiltinESMExports } = require('node:module');
const { isProtected, markProtected } = require('./protected-mark.js');
const { wrapHttp } = require('./wrap-http.js');

function protectRequests() {
  if (isProtected()) return;
  markProtected();

  const original = globalThis.fetch;
  /** @type {typeof globalThis.fetch | undefined} */
  let wrapped;
  /** @type {typeof globalThis.fetch} */
  const fetch = (...args) => (wrapped ??= require('./wrap-fetch.js').wrapFetch(original))(...args);
  if (typeof original === 'function') globalThis.fetch = fetch;

  for (const module of [require('node:http'), require('node:https')]) {
    Object.assign(module, wrapHttp(module));
  }
  syncBuiltinESMExports();
}

module.exports = { protectRequests };
