'use strict';
// Finds where a call of `fetch` or of `http.request` is going.

const { urlToHttpOptions } = require('node:url');

/**
 * @typedef {import('node:https').RequestOptions} RequestOptions
 * @typedef {{ url: string, options: RequestOptions, callback?: () => void }} HttpArguments
 */

/** @param {unknown} input the first argument of `fetch` */
const urlOfInput = (input) =>
  input instanceof Request ? input.url : input instanceof URL ? input.href : input;

/**
 * Reads the arguments as `ClientRequest` does. Returns nothing for a URL that Node will reject.
 * @param {any[]} args
 * @param {string} protocol
 * @returns {HttpArguments | undefined}
 */
function readHttpArguments([...args], protocol) {
  const [first] = args;
  if (typeof first === 'string' && !URL.canParse(first)) return undefined;
  const isUrl = typeof first === 'string' || (first?.href && first.protocol && !('path' in first));
  const fromUrl = isUrl && urlToHttpOptions(new URL(args.shift()));
  const options = { ...fromUrl, ...(typeof args[0] === 'function' ? {} : args.shift()) };

  const [host, path] = [options.hostname || options.host || 'localhost', options.path || '/'];
  if (typeof host !== 'string' || typeof path !== 'string') return undefined;
  const port = options.port || options.defaultPort || (protocol === 'https:' ? 443 : 80);
  const origin = `${protocol}//${host.includes(':') ? `[${host}]` : host}:${port}`;
  // A request to a proxy has the whole URL as its path.
  return { url: path.startsWith('/') ? origin + path : path, options, callback: args[0] };
}

module.exports = { readHttpArguments, urlOfInput };
