'use strict';
// `NODE_DEBUG=seed-redis`. `node:util` is loaded only if the variable is set, to keep start-up short.

const log = process.env.NODE_DEBUG ? require('node:util').debuglog('seed-redis') : undefined;

exports.wantsDebug = Boolean(log?.enabled);
exports.debug = (/** @type {string} */ line) => log?.('%s', line);
