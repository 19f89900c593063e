// @ts-nocheck
// What the gateway can do with a request. A fault is a function of one exchange:
// `run()` gives the reply after running the commands, and `send()` answers.
import { setTimeout as sleep } from 'node:timers/promises';

export const pass = async ({ run, send }) => send(...(await run()));

export const status =
  (code, body = '', headers = {}) =>
  ({ send }) =>
    send(code, body, headers);

export const throttle = (retryAfter) => status(429, '', { 'Retry-After': retryAfter });

export const stall = () => {};

export const reset = ({ response }) => response.destroy();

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
