// @ts-nocheck
// What the gateway can do with a request. A fault is a function of one exchange:
// `run()` gives the reply after running the commands, unless the client has hung up,
// `runEvenIfAbandoned()` runs them whatever happened, and `send()` answers.
import { setTimeout as sleep } from 'node:timers/promises';

export const pass = async ({ run, send }) => send(...(await run()));

export const status =
  (code, body = '', headers = {}) =>
  ({ send }) =>
    send(code, body, headers);

export const throttle = (retryAfter) => status(429, '', { 'Retry-After': retryAfter });

export const stall = () => {};

export const reset = ({ response }) => response.destroy();

/** @type {(ms: number, fault?: (exchange: any) => unknown) => (exchange: any) => Promise<void>} */
export const delay =
  (ms, fault = pass) =>
  async (exchange) => {
    await sleep(ms);
    await fault(exchange);
  };

export const loseReply = async ({ run, response }) => {
  await run();
  response.destroy();
};

export const tearBody = async ({ run, response }) => {
  await run();
  response.writeHead(200, { 'Content-Length': 99 }).write('{"res', () => response.destroy());
};

/** A fault that holds its request until `release()`. `arrived` resolves once it holds one. */
export function gate(fault = pass) {
  let arrive, release;
  const arrived = new Promise((resolve) => (arrive = resolve));
  const released = new Promise((resolve) => (release = resolve));
  const hold = async (exchange) => {
    arrive();
    await released;
    await fault(exchange);
  };
  return Object.assign(hold, { arrived, release });
}

/**
 * A fault that answers as `first` does, by default not at all, and keeps the request. `land()` then
 * runs it, though the client has given it up.
 */
export function late(first = stall) {
  let arrive;
  const arrived = new Promise((resolve) => (arrive = resolve));
  const keep = (exchange) => {
    arrive(exchange);
    return first(exchange);
  };
  return Object.assign(keep, { arrived, land: async () => (await arrived).runEvenIfAbandoned() });
}

/** As `late`, but the request lands by itself after `ms`. */
export const landAfter =
  (ms, first = stall) =>
  async (exchange) => {
    await first(exchange);
    await sleep(ms);
    await exchange.runEvenIfAbandoned();
  };

/** Runs nothing, and answers as Redis would if it refused each command. */
export const refuse = (error, code = 400) => status(code, { error });

/** Runs a pipeline but for the commands that `picks`, whose entries are `error`. */
export const refuseSome =
  (picks, error) =>
  async ({ request, run, send }) => {
    const all = request.commands;
    const refused = all.map(picks);
    const allowed = all.filter((_, at) => !refused[at]);
    const entries = allowed.length > 0 ? JSON.parse((await run(allowed))[1]) : [];
    send(
      200,
      refused.map((isRefused) => (isRefused ? { error } : entries.shift())),
    );
  };
