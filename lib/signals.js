'use strict';
// All the calls that share a signal share one listener and one cancellation token. Cancelled one
// by one, a write would hand its key to the next in the queue, which could leave before its own end.

// Not the global ones, which tests replace.
const { clearInterval, setInterval } = require('node:timers');
const { addon } = require('./addon.js');

class Watch {
  calls = 0;
  /** @type {NodeJS.Timeout | undefined} */
  keepAlive;

  /** @param {object} call */
  constructor(call) {
    this.token = addon.newCancellation(call);
  }

  handleEvent() {
    addon.cancel(this.token);
    // A call that waited on the caller's code held nothing open, and has yet to reject.
    this.keepAlive ??= setInterval(() => {}, 60_000);
  }
}

/** @type {WeakMap<AbortSignal, Watch>} */
const watches = new WeakMap();

/**
 * @param {AbortSignal} signal
 * @param {object} call
 * @returns {object} the token that the signal cancels
 */
function watch(signal, call) {
  const shared = watches.get(signal) ?? new Watch(call);
  watches.set(signal, shared);
  shared.calls += 1;
  if (signal.aborted) shared.handleEvent();
  else signal.addEventListener('abort', shared);
  return shared.token;
}

/** @param {AbortSignal} signal */
function unwatch(signal) {
  const shared = watches.get(signal);
  if (!shared || (shared.calls -= 1) > 0) return;
  signal.removeEventListener('abort', shared);
  clearInterval(shared.keepAlive);
  shared.keepAlive = undefined;
}

module.exports = { unwatch, watch };
