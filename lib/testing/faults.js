'use strict';
// The faults that a gateway can apply to a request.

const { setTimeout: sleep } = require('node:timers/promises');

/** @typedef {import('./gateway.js').Fault} Fault */

/** @type {Fault} */
const pass = async ({ run, send }) => send(...(await run()));

/** @type {(code: number, body?: unknown, headers?: Record<string, string>) => Fault} */
const status =
  (code, body = '', headers = {}) =>
  ({ send }) =>
    send(code, body, headers);

/** @type {Fault} */
const stall = () => {};

/** @type {Fault} */
const reset = ({ response }) => response.destroy();

/** @type {Fault} */
const loseReply = async ({ run, response }) => {
  await run();
  response.destroy();
};

/** @type {(ms: number, fault?: Fault) => Fault} */
const delay =
  (ms, fault = pass) =>
  async (exchange) => {
    await sleep(ms);
    await fault(exchange);
  };

/**
 * A fault that answers as `first` does, by default not at all, and keeps the request. `land()` then
 * runs that request, though the client has abandoned it.
 */
function late(first = stall) {
  /** @type {(exchange: import('./gateway.js').Exchange) => void} */
  let arrive;
  /** @type {Promise<import('./gateway.js').Exchange>} */
  const arrived = new Promise((resolve) => (arrive = resolve));
  /** @type {Fault} */
  const keep = (exchange) => {
    arrive(exchange);
    return first(exchange);
  };
  return Object.assign(keep, { arrived, land: async () => (await arrived).runEvenIfAbandoned() });
}

module.exports = { delay, late, loseReply, pass, reset, stall, status };
