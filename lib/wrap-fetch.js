'use strict';
// `wrapFetch`: normalises the arguments of `fetch`, and builds a `Response` from the answer.
// src/helpers/forward.rs decides what happens in between.

const { addon } = require('./addon.js');
const { run, runSync } = require('./call.js');
const { ownSignals } = require('./fetch.js');

/**
 * @typedef {Parameters<typeof fetch>[0]} Input
 * @typedef {import('../index.js').CallOptions} CallOptions
 */

/** Only `fetch` itself can honour these options. */
const FETCH_ONLY = ['dispatcher', 'integrity', 'agent', 'proxy', 'tls', 'client'];

/** @type {(url: unknown, options?: CallOptions) => boolean} */
const isDatabaseUrl = (url, options) => runSync(addon.isDatabaseUrl, [url, options]);

/**
 * @param {typeof globalThis.fetch} fetch
 * @param {CallOptions} [options]
 * @returns {typeof globalThis.fetch}
 */
function wrapFetch(fetch, options) {
  runSync(addon.checkFetchArguments, [fetch, options]);
  return (...args) => {
    const [input, init] = args;
    const url = input instanceof Request ? input.url : input instanceof URL ? input.href : input;
    const isOurs =
      !(init?.signal && ownSignals.has(init.signal)) &&
      !FETCH_ONLY.some((name) => Reflect.get(Object(init), name)) &&
      isDatabaseUrl(url, options);
    return isOurs ? forward(fetch, args, String(url), options) : fetch(...args);
  };
}

/**
 * @param {typeof globalThis.fetch} fetch
 * @param {Parameters<typeof globalThis.fetch>} args
 * @param {string} url
 * @param {CallOptions} [options]
 */
async function forward(fetch, args, url, options) {
  let parts;
  try {
    parts = partsOf(...args);
    if (parts.body instanceof Promise) parts.body = await parts.body;
  } catch {
    // The original `fetch` can either handle this request or report the best error for it.
    return fetch(...args);
  }
  const { method, headers, body } = parts;
  const signals = [parts.signal, options?.signal].filter((signal) => signal instanceof AbortSignal);
  const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
  const request = [url, method, [...headers], body, signal, options];
  const answer = await run(addon.forwardRequest, request, undefined, fetch);
  if (answer === null) return fetch(...args);
  // The body is passed as bytes, because a string would add a default `Content-Type`.
  const response = new Response(answer.body && Buffer.from(answer.body), answer);
  return withUrl(response, new URL(url).href);
}

/**
 * A `Response` that `fetch` did not make has no URL.
 * @param {Response} response @param {string} url
 */
function withUrl(response, url) {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    url: { value: url },
    clone: { value: () => withUrl(clone(), url), configurable: true, writable: true },
  });
}

/**
 * Throws if the request cannot be split into parts. The arguments stay usable for `fetch`.
 * @param {Input} input
 * @param {RequestInit} [init]
 */
function partsOf(input, init) {
  const request = input instanceof Request ? input : undefined;
  const headers = new Headers(init?.headers ?? request?.headers);
  /** @type {unknown} */
  let body = init?.body ?? undefined;
  if (body === undefined && request?.body) {
    // The `no-cors` mode throws for a stream body, and nothing else can detect such a body.
    body = new Request(request.clone(), { mode: 'no-cors' }).arrayBuffer();
  } else if (body instanceof Blob) {
    body = body.arrayBuffer();
  } else if (typeof body === 'string') {
    if (!headers.has('content-type')) headers.set('content-type', 'text/plain;charset=UTF-8');
  } else if (body !== undefined && !ArrayBuffer.isView(body) && !(body instanceof ArrayBuffer)) {
    throw new TypeError('a stream or a form');
  }
  const signal = init?.signal === undefined ? request?.signal : init.signal;
  return { method: String(init?.method ?? request?.method ?? 'GET'), headers, body, signal };
}

module.exports = { isDatabaseUrl, wrapFetch };
