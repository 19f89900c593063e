// The package's faults, and the odd ones that only these tests need. See lib/testing/gateway.js.
import { pass, status } from '../../lib/testing/faults.js';

export { delay, late, loseReply, pass, reset, stall, status } from '../../lib/testing/faults.js';

export const throttle = (retryAfter) => status(429, '', { 'Retry-After': retryAfter });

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
