'use strict';
// Asks Rust about a program's request. src/helpers/forward.rs decides what is sent.

const { addon } = require('../core/addon.js');
const { run, runSync } = require('../core/call.js');
const { debug } = require('../core/debug.js');

/**
 * @typedef {import('../../index.js').CallOptions} CallOptions
 *
 * @typedef {object} ProgramRequest
 * @property {string} url
 * @property {string} method
 * @property {(name: string) => unknown} header
 * @property {string | Uint8Array} [body]
 * @property {AbortSignal} [signal]
 * @property {number} [timeoutMs]
 * @property {number} [identity]
 *
 * @typedef {object} Answer
 * @property {number} number which of the carrier's responses the program gets
 * @property {string} [body] if set, this and the status replace those of that response
 * @property {number} [status]
 * @property {string} [statusText]
 */

/** These headers describe the program's own body and reply, so a rewritten request drops them. */
const OF_THE_PROGRAM = ['content-length', 'content-type', 'transfer-encoding', 'upstash-encoding'];

/** @type {(url: unknown, options?: CallOptions) => boolean} */
const isDatabaseUrl = (url, options) => runSync(addon.isDatabaseUrl, [url, options]);

/**
 * @param {ProgramRequest} request
 * @param {import('../core/fetch.js').Carrier} carrier sends each attempt
 * @param {CallOptions} [options]
 * @returns {Promise<Answer | null>} null if the request is to be sent as it is
 */
function forward({ header, ...request }, carrier, options) {
  const headers = {
    authorization: header('authorization'),
    encoding: header('upstash-encoding'),
    format: header('upstash-response-format'),
  };
  return run(addon.forwardRequest, [{ ...request, ...headers }, carrier, options]);
}

/** The URL is not printed, because a URL may hold a value or the token. @param {string} why */
const notePassed = (why) => debug(`a request is sent as it is, because ${why}`);

module.exports = { OF_THE_PROGRAM, forward, isDatabaseUrl, notePassed };
