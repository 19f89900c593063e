'use strict';
// One attempt of a program's `http.request`: sends on a `ClientRequest`, and reads the whole reply.

const { IncomingMessage } = require('node:http');
const { promisify } = require('node:util');
const { fail, headOf } = require('../core/fetch.js');
const { OF_THE_PROGRAM } = require('./forwarding.js');
const { override } = require('./held-body.js');

/**
 * @typedef {import('node:http').ClientRequest} ClientRequest
 * @typedef {import('../core/fetch.js').FetchRequest} FetchRequest
 */

/** The functions of `node:zlib` that undo and apply each `Content-Encoding`. */
const CODINGS = new Map([
  ['gzip', ['gunzip', 'gzip']],
  ['deflate', ['inflate', 'deflate']],
  ['br', ['brotliDecompress', 'brotliCompress']],
  ['zstd', ['zstdDecompress', 'zstdCompress']],
]);

class HttpAttempt {
  /** @type {IncomingMessage | undefined} */
  response;
  /** @type {Buffer[]} */
  chunks = [];
  /** @type {unknown} */
  failure;
  isOver = false;
  isVerbatim = false;
  isTentative = false;

  /**
   * @param {ClientRequest} request
   * @param {{ end(body?: string | Buffer): unknown, destroy(): unknown }} real Node's own methods
   */
  constructor(request, real) {
    this.request = request;
    this.real = real;
    /** @type {Promise<IncomingMessage>} */
    this.head = new Promise((resolve, reject) => (this.settleHead = { resolve, reject }));
    /** @type {Promise<void>} */
    this.end = new Promise((resolve, reject) => (this.settleEnd = { resolve, reject }));
    // The connection can fail before anything awaits these promises.
    for (const promise of [this.head, this.end]) promise.catch(() => {});
  }

  /** The reply is read at once, so that the socket is free for the program's other requests. */
  onResponse(/** @type {IncomingMessage} */ response) {
    this.response = response;
    this.settleHead.resolve(response);
    response.on('data', (chunk) => this.chunks.push(chunk));
    response.on('error', (error) => this.onError(error));
    response.on('end', () => {
      this.isOver = true;
      this.settleEnd.resolve();
    });
  }

  /** @param {unknown} error */
  onError(error) {
    if (this.isOver) return;
    [this.failure, this.isOver] = [error, true];
    this.settleHead.reject(error);
    this.settleEnd.reject(error);
  }

  /** @param {Pick<FetchRequest, 'url' | 'headers' | 'body'>} ours sent in place of the program's */
  sendRewritten({ url, headers, body }) {
    const { request } = this;
    const { method, path } = request;
    for (const name of OF_THE_PROGRAM) {
      if (request.hasHeader(name)) request.removeHeader(name);
    }
    for (const [name, value] of Object.entries(headers)) request.setHeader(name, value);
    if (body !== undefined) request.setHeader('Content-Length', Buffer.byteLength(body));
    request.method = body === undefined ? 'GET' : 'POST';
    // The path of a request to a proxy is the whole URL.
    request.path = path.startsWith('/') ? url.slice(url.indexOf('/', 'https://'.length)) : url;
    if (!request.path.includes('/')) request.path = '/';
    this.real.end(body);
    Object.assign(request, { method, path });
  }

  /** Never rejects. @param {number} number @param {import('../core/fetch.js').Listener} listener */
  async report(number, listener) {
    try {
      const { statusCode: status = 0, headers } = await this.head;
      listener.onHead({
        ...headOf({ ok: status >= 200 && status < 300, status, headers }),
        number,
      });
      await this.end;
      const body = this.chunks.length === 1 ? this.chunks[0] : Buffer.concat(this.chunks);
      this.chunks = [body];
      listener.onBody({ body: await this.#recode(body, 0) });
    } catch (thrown) {
      this.failure = thrown;
      fail(listener, { failedAt: this.response ? 'body' : 'fetch', thrown });
    }
  }

  /** Replaces the reply's status and body. @param {import('./forwarding.js').Answer} answer */
  async rewrite({ status, statusText, body = '' }) {
    const response = /** @type {IncomingMessage} */ (this.response);
    const bytes = await this.#recode(Buffer.from(body), 1);
    const { headers, rawHeaders } = response;
    const at = rawHeaders.findIndex(
      (word, place) => place % 2 === 0 && /^content-length$/i.test(word),
    );
    if (at >= 0) headers['content-length'] = rawHeaders[at + 1] = String(bytes.length);
    Object.assign(response, { statusCode: status, statusMessage: statusText });
    [this.chunks, this.failure] = [[bytes], undefined];
  }

  /** An empty copy of the response, which leaves the socket alone. */
  copyOfResponse() {
    const response = /** @type {IncomingMessage} */ (this.response);
    const copy = new IncomingMessage(response.socket ?? this.request.socket);
    for (const name of COPIED) Reflect.set(copy, name, Reflect.get(response, name));
    override(copy, {
      _read() {},
      _destroy: (/** @type {unknown} */ error, /** @type {Function} */ done) =>
        process.nextTick(done, copy.listenerCount('error') > 0 ? error : null),
    });
    return copy;
  }

  /** @param {Buffer} bytes @param {0 | 1} direction to undo or to apply the reply's encoding */
  #recode(bytes, direction) {
    const name = CODINGS.get(this.response?.headers['content-encoding'] ?? '')?.[direction];
    const recode = name && Reflect.get(require('node:zlib'), name);
    return /** @type {Buffer | Promise<Buffer>} */ (recode ? promisify(recode)(bytes) : bytes);
  }
}

const COPIED = `httpVersion httpVersionMajor httpVersionMinor statusCode statusMessage complete
  headers headersDistinct rawHeaders trailers rawTrailers upgrade`.split(/\s+/);

module.exports = { HttpAttempt };
