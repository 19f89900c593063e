'use strict';
// Detects calls made inside an `update` callback. src/client/database/key_order.rs says why.

const { AsyncLocalStorage } = require('node:async_hooks');

/** @typedef {{ isRunning: boolean, outer: Run | undefined }} Run one call of such a function */

/** @type {AsyncLocalStorage<Run>} */
const runs = new AsyncLocalStorage();
let running = 0;

/** @param {(value: unknown) => unknown} change @returns {(value: unknown) => Promise<unknown>} */
const asUpdate = (change) => async (value) => {
  const run = { isRunning: true, outer: runs.getStore() };
  running += 1;
  try {
    // A thenable, such as a query of the SDK, does its work only when it is awaited.
    return await runs.run(run, async () => await change(value));
  } finally {
    run.isRunning = false;
    // Before Node 24, a storage that is in use slows every promise of the process.
    if ((running -= 1) === 0) runs.disable();
  }
};

/** @param {Run | undefined} run @returns {boolean} */
const isLive = (run) => run !== undefined && (run.isRunning || isLive(run.outer));

const isInsideUpdate = () => running > 0 && isLive(runs.getStore());

module.exports = { asUpdate, isInsideUpdate };
