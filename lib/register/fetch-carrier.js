'use strict';
// Sends each attempt of one request through the `fetch` that was wrapped, and keeps the responses.

const { fail, headOf, ownSignals } = require('../core/fetch.js');
const { OF_THE_PROGRAM } = require('./forwarding.js');

/**
 * @typedef {import('../core/fetch.js').FetchRequest} FetchRequest
 * @typedef {object} Reply
 * @property {Response} response which may be a stub's, with some members missing
 * @property {boolean} [isVerbatim]
 * @property {Uint8Array} [body]
 * @property {unknown} [failure] what cut the body short
 */

class FetchCarrier {
  /** @type {Reply[]} */
  #replies = [];

  /**
   * @param {typeof globalThis.fetch} fetch
   * @param {Parameters<typeof globalThis.fetch>} args
   * @param {Headers} headers
   */
  constructor(fetch, args, headers) {
    this.fetch = fetch;
    this.args = args;
    this.headers = headers;
  }

  /** @type {import('../core/fetch.js').Carrier['send']} */
  async send(request, { signal }, listener) {
    ownSignals.add(signal);
    /** @type {Reply | undefined} */
    let reply;
    try {
      const [input, init] = request.isVerbatim ? this.args : this.#argumentsFor(request);
      const response = await this.fetch.call(undefined, input, { ...init, signal });
      reply = { response, isVerbatim: request.isVerbatim };
      listener.onHead({ ...headOf(response), number: this.#replies.push(reply) - 1 });
      reply.body = await bodyOf(response);
      listener.onBody({ body: reply.body });
    } catch (thrown) {
      if (reply) reply.failure = thrown;
      fail(listener, { failedAt: reply ? 'body' : 'fetch', thrown });
    }
  }

  /** @param {FetchRequest} request @returns {Parameters<typeof fetch>} */
  #argumentsFor({ url, headers: ours, body }) {
    const headers = Object.fromEntries(this.headers);
    // `fetch` must be able to decompress the guard's reply, so `fetch` chooses the encodings.
    for (const name of [...OF_THE_PROGRAM, 'accept-encoding']) delete headers[name];
    for (const [name, value] of Object.entries(ours)) headers[name.toLowerCase()] = value;
    const method = body === undefined ? 'GET' : 'POST';
    const own = { method, headers, body, integrity: undefined };
    // Only the `Request` itself can bring its dispatcher, and its URL cannot be changed.
    const [input] = this.args;
    const target = input instanceof Request && input.url === new URL(url).href ? input : url;
    return [target, { ...this.args[1], ...own, redirect: 'manual' }];
  }

  /** @param {import('./forwarding.js').Answer} answer */
  responseFor({ number, body, status, statusText }) {
    const reply = this.#replies[number];
    if (body === undefined) return replay(reply);
    const [bytes, headers] = [Buffer.from(body), new Headers(reply.response.headers)];
    if (headers.has('content-length')) headers.set('content-length', String(bytes.length));
    const response = new Response(bytes, { status, statusText, headers });
    const [input] = this.args;
    const url = input instanceof Request ? input.url : new URL(input).href;
    return dress(response, { ...originOf(reply.response), url });
  }

  /** Alone, the program gets such a response, and meets `error` only by reading the body. */
  responseCutShortBy(/** @type {unknown} */ error) {
    const reply = this.#replies.find((each) => each.isVerbatim && each.failure === error);
    return reply && replay(reply);
  }
}

/** @param {Response} response */
async function bodyOf(response) {
  if (response.arrayBuffer) return new Uint8Array(await response.arrayBuffer());
  return Buffer.from((await response.text?.()) ?? JSON.stringify(await response.json()));
}

/** Makes an unread copy of a response that has been read. @param {Reply} reply */
function replay({ response, body, failure }) {
  const { status, statusText, headers } = response;
  const content = body ?? new ReadableStream({ pull: (stream) => stream.error(failure) });
  const copy = new Response(response.body === null ? null : content, {
    status,
    statusText,
    headers,
  });
  return dress(copy, originOf(response));
}

/** @param {Response} response */
const originOf = ({ url = '', redirected = false, type = 'default' }) => ({
  url,
  redirected,
  type,
});

/**
 * Only `fetch` can give these members to the constructor of a `Response`.
 * @param {Response} response
 * @param {ReturnType<typeof originOf>} origin
 * @returns {Response}
 */
function dress(response, origin) {
  const clone = () => dress(Response.prototype.clone.call(response), origin);
  return Object.defineProperties(response, {
    url: { value: origin.url },
    redirected: { value: origin.redirected },
    type: { value: origin.type },
    clone: { value: clone, configurable: true, writable: true },
  });
}

module.exports = { FetchCarrier };
