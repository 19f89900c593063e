'use strict';
// Collects what a program writes to a `ClientRequest`, because Rust must see the whole body first.

/** @typedef {import('node:http').ClientRequest} ClientRequest */

/** Replaces members of one object without changing how the object prints. */
const override = (/** @type {object} */ object, /** @type {object} */ members) => {
  for (const [name, value] of Object.entries(members)) {
    Object.defineProperty(object, name, { value, configurable: true, writable: true });
  }
};

const writeAfterEnd = () =>
  Object.assign(new Error('write after end'), { code: 'ERR_STREAM_WRITE_AFTER_END' });

class HeldBody {
  /** @type {Buffer[]} */
  #chunks = [];
  #length = 0;
  /** @type {'open' | 'complete' | 'released'} */
  #state = 'open';
  #hasFinished = false;

  /**
   * @param {ClientRequest} request
   * @param {object} listener
   * @param {() => void} listener.onComplete
   * @param {() => void} listener.onUnholdable must call `release`
   * @param {(error: Error) => void} listener.onMisuse
   */
  constructor(request, { onComplete, onUnholdable, onMisuse }) {
    const { write, end, flushHeaders } = request;
    this.request = request;
    this.onComplete = onComplete;
    this.real = { write: write.bind(request), end: end.bind(request) };

    const hold =
      (/** @type {Function} */ real, /** @type {boolean} */ isEnd) =>
      (/** @type {any[]} */ ...args) => {
        const callback = args.find((it) => typeof it === 'function');
        const [chunk, encoding] = args.filter((it) => it !== callback);
        const isValid =
          typeof chunk === 'string' || chunk instanceof Uint8Array || (isEnd && !chunk);
        // Node gives the right error for a chunk of the wrong type.
        if (!isValid && this.#state === 'open') onUnholdable();
        if (this.#state === 'released') return real.apply(request, args);
        if (request.writableEnded && (chunk || !isEnd)) {
          process.nextTick(() => {
            const error = writeAfterEnd();
            callback?.(error);
            onMisuse(error);
          });
          return isEnd && request;
        }
        this.#take(chunk ? Buffer.from(chunk, encoding) : undefined, isEnd, callback);
        return isEnd ? request : true;
      };
    override(request, {
      write: hold(write, false),
      end: hold(end, true),
      flushHeaders: () => {
        if (this.#state === 'open') onUnholdable();
        if (this.#state === 'released') flushHeaders.call(request);
      },
    });
  }

  get isOpen() {
    return this.#state === 'open';
  }

  get bytes() {
    if (this.#chunks.length !== 1) this.#chunks = [Buffer.concat(this.#chunks)];
    return this.#chunks[0];
  }

  /** Gives Node what has been written so far. Later writes go straight to Node. */
  release() {
    if (this.#state === 'complete') this.real.end(this.bytes);
    else if (this.#length > 0) this.real.write(this.bytes);
    this.#state = 'released';
  }

  /** @param {Buffer | undefined} chunk @param {boolean} isEnd @param {() => void} [callback] */
  #take(chunk, isEnd, callback) {
    const { request } = this;
    const wasOpen = this.isOpen;
    if (chunk && wasOpen) this.#length += this.#chunks[this.#chunks.push(chunk) - 1].length;
    // A server answers once it has the declared length, even if the program never calls `end`.
    if (isEnd || this.#length >= Number(request.getHeader('content-length')))
      this.#state = 'complete';
    override(request, { headersSent: true, ...(isEnd && { writableEnded: true }) });

    if (callback && (this.isOpen || this.#hasFinished)) process.nextTick(callback);
    else if (callback) request[isEnd ? 'once' : 'prependOnceListener']('finish', callback);
    if (wasOpen && !this.isOpen) {
      request.prependOnceListener('finish', () => (this.#hasFinished = true));
      this.onComplete();
    }
  }
}

module.exports = { HeldBody, override };
