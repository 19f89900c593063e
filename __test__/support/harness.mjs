// Gives each test a Redis, a gateway and default settings of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { configure } from 'seed-redis-native';
import { environmentFor, startGateway } from './gateway.mjs';
import { startRedis } from './redis.mjs';

const OPTIONS = 'url token retries baseDelayMs jitter timeoutMs deadlineMs hedgeAfterMs'.split(' ');
const DEFAULTS = Object.fromEntries(OPTIONS.map((name) => [name, undefined]));

/** A test on the native transport. `body` gets `{ t, redis, gateway, logs, transport }`. */
export function serverTest(name, body, options = {}) {
  const { transport = 'native', timeout = 120_000, ...gatewayOptions } = options;
  test(name, { timeout }, async (t) => {
    const redis = await startRedis();
    const gateway = await startGateway(redis, gatewayOptions);
    t.after(() => {
      gateway.stop();
      redis.stop();
    });
    const logs = [];
    const keep = (level) => (line) => logs.push(`${level}:${line}`);
    const logger = { log: keep('log'), warn: keep('warn'), error: keep('error') };
    configure({ ...DEFAULTS, transport, logger });
    const shortSleeps = { NODE_TEST_CONTEXT: 'child-v8', WM_SEED_RETRY_DELAY_MS: '1' };
    Object.assign(process.env, environmentFor(gateway), shortSleeps);
    await body({ t, redis, gateway, logs, transport });
  });
}

export function onBothTransports(name, body, options) {
  for (const transport of ['native', 'fetch']) {
    serverTest(`${name} (${transport})`, body, { ...options, transport });
  }
}

/** The reason with which `promise` rejects. */
export const rejectionOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`resolved to ${JSON.stringify(value)}`)),
    (reason) => reason,
  );

/** Runs ES module source in a new process, which is killed if it hangs. */
export function startScript(source, env = {}) {
  const child = spawn(process.execPath, ['--input-type=module', '--eval', source], {
    cwd: new URL('../..', import.meta.url),
    env: { ...process.env, ...env },
    timeout: 60_000,
    killSignal: 'SIGKILL',
  });
  const output = { stdout: '', stderr: '' };
  for (const stream of Object.keys(output)) {
    child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
  }
  const result = once(child, 'close').then(([code, signal]) => ({ ...output, code, signal }));
  return { child, result };
}

export const runScript = (source, env) => startScript(source, env).result;

/** The command names of each request so far, such as `['SET', 'EXPIRE EXPIRE']`. */
export const namesSent = ({ requests }) =>
  requests.map(({ commands }) => commands.map(([name]) => name).join(' '));
