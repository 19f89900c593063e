// Gives each test a Redis, a gateway and default settings of its own.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { configure, redisCommand } from 'seed-redis-native';
import { environmentFor, startGateway } from './gateway.mjs';
import { startRedis } from './redis.mjs';

const OPTIONS = 'url token retries baseDelayMs jitter timeoutMs deadlineMs hedgeAfterMs'.split(' ');
const FEATURES = ['autoPipeline', 'exactlyOnce', 'staging', 'neverShorten', 'renewLocks'];
const DEFAULTS = Object.fromEntries([...OPTIONS, ...FEATURES].map((name) => [name, undefined]));

/** The profiles of servers that are known to have a real Redis behind them. */
const ON_REAL_REDIS = ['redis', 'srh', 'proxy'];

/** See __test__/gopher-lua/run.mjs. */
export const isOnGopherLua = Boolean(process.env.GOPHER_LUA);

/** A test on the native transport. `body` gets `{ t, redis, gateway, logs, transport }`. */
export function serverTest(name, body, options = {}) {
  const { transport = 'native', timeout = 120_000, skip, ...gatewayOptions } = options;
  const hasOtherLua = isOnGopherLua && ON_REAL_REDIS.includes(gatewayOptions.profile);
  test(
    name,
    { timeout, skip: skip || (hasOtherLua && "this server has Redis's Lua") },
    async (t) => {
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
    },
  );
}

export function onBothTransports(name, body, options) {
  for (const transport of ['native', 'fetch']) {
    serverTest(`${name} (${transport})`, body, { ...options, transport });
  }
}

/** On both transports, with `exactlyOnce` on. */
export const guardedTest = (name, body, options) =>
  onBothTransports(name, (context) => (configure({ exactlyOnce: true }), body(context)), options);

export const isGuarded = ({ commands: [words] }) => String(words[3]).startsWith('seed-guard:');

export const warningsIn = (logs) => logs.filter((line) => line.includes('exactlyOnce'));

/** The reason with which `promise` rejects. */
export const rejectionOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`resolved to ${JSON.stringify(value)}`)),
    (reason) => reason,
  );

/** Runs ES module source in a new process. */
export const startScript = (source, env, { flags = [], under = [], cwd } = {}) =>
  start([...under, process.execPath, ...flags, '--input-type=module', '--eval', source], env, cwd);

export const UNSHARE = 'unshare --user --map-root-user --pid --fork --mount-proc'.split(' ');

/** Runs the package's command line. With `RUN_AS_FIRST_PROCESS`, `run` gets a PID namespace. */
export function startCli(args, env) {
  const words = [process.execPath, 'lib/cli/main.js', ...args];
  if (!process.env.RUN_AS_FIRST_PROCESS || args[0] !== 'run') return start(words, env);
  const { child, result } = start([...UNSHARE, ...words], env);
  // `unshare` passes on no signal, so its child gets the signal, as from a container's runtime.
  const children = `/proc/${child.pid}/task/${child.pid}/children`;
  child.kill = (signal) => process.kill(parseInt(readFileSync(children, 'utf8')), signal);
  return { child, result };
}

export const runNode = (args, env, cwd) => start([process.execPath, ...args], env, cwd).result;

/** The process is killed if it hangs. */
function start([program, ...args], env, cwd) {
  const child = spawn(program, args, {
    cwd: cwd ?? new URL('../..', import.meta.url),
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

export const runScript = (source, env, how) => startScript(source, env, how).result;

/** The command names of each request so far, such as `['SET', 'EXPIRE EXPIRE']`. */
export const namesSent = ({ requests }) =>
  requests.map(({ commands }) => commands.map(([name]) => name).join(' '));

/** What a script prints, which must end well. */
export async function outputOf(source, env, how) {
  const { stdout, stderr, code } = await runScript(source, env, how);
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

/** `redisCommand` on the test's gateway. */
export const commandOn =
  ({ url, token }) =>
  (words, options) =>
    redisCommand(url, token, typeof words === 'string' ? words.split(' ') : words, options);

/** `['INCR a', 'GET b']` as commands. */
export const commands = (...lines) => lines.map((line) => line.split(' '));

export const range = (count, make = (at) => at) =>
  Array.from({ length: count }, (_, at) => make(at));

/** The keys that are not records of `exactlyOnce`, in order. */
export const dataKeys = async (redis) =>
  (await redis.run('KEYS', '*')).filter((key) => !key.startsWith('seed-guard:')).toSorted();

/** The items of an async iterable. */
export async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
