'use strict';
// `wrapFetch`: reads the arguments of `fetch`, and gives a request to the database to a carrier.

const { addon } = require('../core/addon.js');
const { runSync } = require('../core/call.js');
const { ownSignals } = require('../core/fetch.js');
const { urlOfInput } = require('./arguments.js');
const { FetchCarrier } = require('./fetch-carrier.js');
const { forward, isDatabaseUrl, notePassed } = require('./forwarding.js');
const { isMockActive } = require('./mocks.js');

/**
 * @typedef {Parameters<typeof fetch>} Arguments
 * @typedef {import('../../index.js').CallOptions} CallOptions
 */

/** A number for each `init` object, by which Rust knows the program's own retry. */
const identities = new WeakMap();
let lastIdentity = 0;

/**
 * @param {typeof globalThis.fetch} fetch
 * @param {CallOptions} [options]
 * @returns {typeof globalThis.fetch}
 */
function wrapFetch(fetch, options) {
  runSync(addon.checkFetchArguments, [fetch, options]);
  return (...args) => {
    const [url, init] = [urlOfInput(args[0]), args[1]];
    const isOurs = init?.signal && ownSignals.has(init.signal);
    if (isOurs || !isDatabaseUrl(url, options)) return fetch(...args);
    if (!isMockActive(init?.dispatcher)) return protect(fetch, args, String(url), options);
    notePassed('a mock is active');
    return fetch(...args);
  };
}

/**
 * @param {typeof globalThis.fetch} fetch
 * @param {Arguments} args
 * @param {string} url
 * @param {CallOptions} [options]
 */
async function protect(fetch, args, url, options) {
  const [input, init] = args;
  let written;
  try {
    written = copyOf(input, init);
    if (written.body instanceof Promise) written.body = await written.body;
  } catch {
    // The original `fetch` can either handle this request or report the best error for it.
    notePassed('its body is a stream or a form, or its arguments are invalid');
    return fetch(...args);
  }
  const { method, headers, body } = written;
  const signals = [written.signal, options?.signal].filter((it) => it instanceof AbortSignal);
  const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
  const identity = identities.get(Object(init)) ?? (lastIdentity += 1);
  const header = (/** @type {string} */ name) => headers.get(name);
  const copy = [input instanceof URL ? new URL(url) : input, written.init];
  const carrier = new FetchCarrier(fetch, /** @type {Arguments} */ (copy), headers);

  try {
    const request = { url, method, header, body: /** @type {any} */ (body), signal, identity };
    const answer = await forward(request, carrier, options);
    if (answer) return carrier.responseFor(answer);
  } catch (error) {
    const response = carrier.responseCutShortBy(error);
    if (response) return response;
    identities.set(Object(init), identity);
    throw error;
  }
  notePassed('it holds no command that can be retried, or was redirected');
  return fetch(...args);
}

/**
 * Copies what the program could change before a retry. Throws if the body cannot be sent twice.
 * @param {Arguments[0]} input
 * @param {RequestInit} [given]
 */
function copyOf(input, given) {
  const [request, init] = [input instanceof Request ? input : undefined, { ...given }];
  const headers = new Headers(given?.headers ?? request?.headers);
  if (init.headers) init.headers = Symbol.iterator in init.headers ? headers : { ...init.headers };

  /** @type {unknown} */
  let body = given?.body ?? undefined;
  if (body === undefined && request?.body) {
    // The `no-cors` mode throws for a stream body, and nothing else can detect such a body.
    const read = new Request(request.clone(), { mode: 'no-cors' }).arrayBuffer();
    body = read.then((bytes) => (init.body = bytes));
  } else if (body instanceof Blob) {
    body = body.arrayBuffer();
  } else if (body instanceof ArrayBuffer) {
    body = init.body = new Uint8Array(body).slice();
  } else if (ArrayBuffer.isView(body)) {
    body = init.body = new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  } else if (body !== undefined && typeof body !== 'string') {
    throw new TypeError('a stream or a form');
  }
  const signal = given?.signal === undefined ? request?.signal : given.signal;
  return { init, method: String(given?.method ?? request?.method ?? 'GET'), headers, body, signal };
}

module.exports = { wrapFetch };
