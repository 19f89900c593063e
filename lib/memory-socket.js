'use strict';
// Two joined streams, with as much of `net.Socket` as HTTP clients use.

const { Duplex } = require('node:stream');

class MemorySocket extends Duplex {
  timeout = 0;
  /** @type {MemorySocket} */
  #peer = this;
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer;
  /** Resumes the peer's write once this end has room. @type {(() => void) | undefined} */
  #resumePeer;

  static pair() {
    const [one, other] = [new MemorySocket(), new MemorySocket()];
    [one.#peer, other.#peer] = [other, one];
    return [one, other];
  }

  _read() {
    this.#letPeerWrite();
  }

  #letPeerWrite() {
    const resume = this.#resumePeer;
    this.#resumePeer = undefined;
    resume?.();
  }

  /** @param {Buffer} chunk @param {string} _encoding @param {() => void} done */
  _write(chunk, _encoding, done) {
    const peer = this.#peer;
    for (const socket of [this, peer]) socket.#idleTimer?.refresh();
    // A real socket never delivers data synchronously, and Node's parser relies on that.
    queueMicrotask(() => {
      if (chunk.length === 0 || peer.destroyed || peer.push(chunk)) done();
      else peer.#resumePeer = done;
    });
  }

  /** @param {() => void} done */
  _final(done) {
    this.#peer.push(null);
    done();
  }

  /** @param {Error | null} error @param {(error: Error | null) => void} done */
  _destroy(error, done) {
    clearTimeout(this.#idleTimer);
    queueMicrotask(() => this.#peer.push(null));
    this.#letPeerWrite();
    done(error);
  }

  /** @param {number} ms @param {() => void} [listener] */
  setTimeout(ms, listener) {
    clearTimeout(this.#idleTimer);
    this.timeout = ms;
    this.#idleTimer = ms > 0 ? setTimeout(() => this.emit('timeout'), ms).unref() : undefined;
    return listener ? this[ms > 0 ? 'once' : 'off']('timeout', listener) : this;
  }

  setNoDelay = () => this;
  setKeepAlive = () => this;
  ref = () => this;
  unref = () => this;
}

module.exports = { MemorySocket };
