'use strict';
// Wraps `request` and `get` of `node:http` and `node:https`. The program always gets Node's own
// `ClientRequest`, on the program's own agent.

const { readHttpArguments } = require('./arguments.js');
const { isDatabaseUrl, notePassed } = require('./forwarding.js');
const { isMockActive } = require('./mocks.js');

/**
 * @typedef {import('./arguments.js').RequestOptions} RequestOptions
 * @typedef {(...args: any[]) => import('node:http').ClientRequest} Send
 */

/**
 * @param {Send} original
 * @param {{ protocol: string, request: Send, endsRequest: boolean }} module
 * @returns {Send}
 */
function wrapHttp(original, { protocol, request: send, endsRequest }) {
  return (...args) => {
    const parts = readHttpArguments(args, protocol);
    if (!parts || !isDatabaseUrl(parts.url)) return original(...args);
    if (isMockActive()) {
      notePassed('a mock is active');
      return original(...args);
    }
    const options = withHeadersUnsent(parts.options);
    const request = send(options, parts.callback);
    if (request.headersSent) notePassed('its head was sent before its body');
    else if (!request.destroyed)
      require('./interception.js').intercept(request, { url: parts.url, options, send });
    return endsRequest ? request.end() : request;
  };
}

/**
 * Node fixes the head at once if the headers are given as an array.
 * @param {RequestOptions} options
 * @returns {RequestOptions}
 */
function withHeadersUnsent(options) {
  if (!Array.isArray(options.headers)) return options;
  const words = options.headers.flat();
  const pairs = words.flatMap((word, at) => (at % 2 === 0 ? [[word, words[at + 1]]] : []));
  const headers = Object.fromEntries(pairs);
  const isSame = Object.keys(headers).length * 2 === words.length;
  return isSame ? { ...options, headers } : options;
}

module.exports = { wrapHttp };
