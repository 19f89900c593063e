'use strict';
// One listener for each signal, however many calls share it. Node warns of a leak at the
// eleventh listener, and adding one takes longer the more there are.

/** @type {WeakMap<AbortSignal, Set<() => void>>} */
const callbacksBySignal = new WeakMap();

/** @this {AbortSignal} */
function notify() {
  for (const callback of callbacksBySignal.get(this) ?? []) callback();
  callbacksBySignal.delete(this);
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} callback
 * @returns {() => void} stops listening
 */
function onAbort(signal, callback) {
  const callbacks = callbacksBySignal.get(signal) ?? new Set();
  callbacksBySignal.set(signal, callbacks.add(callback));
  signal.addEventListener('abort', notify, { once: true });
  return () => {
    callbacks.delete(callback);
    if (callbacks.size === 0) signal.removeEventListener('abort', notify);
  };
}

module.exports = { onAbort };
