'use strict';
// Calls that share a signal share one listener and one cancellation token. With a token each, a
// cancelled write could pass its key to the next write before that one was cancelled.

// The timers are imported because tests replace the global timers.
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
    // A call that awaits the caller's code does not keep the process alive, but must still reject.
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
