'use strict';
// `seed-redis-native run`

const { setTimeout: sleep } = require('node:timers/promises');
const { addon } = require('../core/addon.js');
const { run: call } = require('../core/call.js');
const { openClient } = require('../core/client.js');
const { Command, statusAfter } = require('./command.js');
const { UsageError, numberIn, settingsOf } = require('./options.js');
const { complain } = require('./messages.js');

/** 75 is `EX_TEMPFAIL` of sysexits.h. The others mean the same as in `timeout` and in a shell. */
const [LOCK_IS_HELD, TIMED_OUT, CANNOT_RUN, NOT_FOUND] = [75, 124, 126, 127];
/** The longest delay of `setTimeout`, which is 24 days. */
const LONGEST_TIMEOUT_SECONDS = 2_147_483;
const RELEASE_MS = 1000;
/** @type {NodeJS.Signals[]} */
const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'];

/** @param {Record<string, string>} flags @param {string} name */
function millisecondsIn(flags, name) {
  const fits = (/** @type {number} */ seconds) =>
    name === 'timeout'
      ? seconds > 0 && seconds <= LONGEST_TIMEOUT_SECONDS
      : seconds > 0 || name !== 'ttl';
  const wanted = `a number of seconds${name === 'timeout' ? ', from above 0 to 24 days' : ''}`;
  const seconds = numberIn(flags, name, wanted, fits);
  return seconds === undefined ? undefined : Math.ceil(1000 * seconds);
}

/** The signals that `run` receives. Until the command has started, a signal ends the wait instead. */
class Signals {
  interruption = new AbortController();
  /** @type {InstanceType<typeof Command> | undefined} */
  command;
  #hadCtrlC = false;

  constructor() {
    for (const signal of PASSED_ON) {
      process.on(signal, () => {
        this.#hadCtrlC ||= signal === 'SIGINT';
        if (this.command) this.command.passOn(signal);
        else this.interruption.abort(signal);
      });
    }
    // Ctrl-Z is ignored: a suspended process could not renew the lock, but the command would run on.
    process.on('SIGTSTP', () => {});
  }

  /** After Ctrl-C, bash ends a script only if the script's child died of the signal. */
  endAsCommandDid(/** @type {number} */ status) {
    if (this.#hadCtrlC && status === statusAfter('SIGINT') && process.platform !== 'win32') {
      process.removeAllListeners('SIGINT').kill(process.pid, 'SIGINT');
    }
    return status;
  }
}

/**
 * @param {string[]} argv
 * @param {{ env: Record<string, string>, lost: AbortSignal, timeoutMs?: number, signals: Signals }} how
 * @returns {Promise<{ status: number, timedOut?: boolean }>}
 */
async function runCommand(argv, { env, lost, timeoutMs, signals }) {
  const { aborted, reason } = signals.interruption.signal;
  if (aborted || lost.aborted) return { status: aborted ? statusAfter(reason) : 1 };
  const limit = new AbortController();
  const timer = timeoutMs && setTimeout(() => limit.abort(), timeoutMs);
  try {
    signals.command = new Command(argv, env);
    const status = await signals.command.status(AbortSignal.any([lost, limit.signal]));
    return limit.signal.aborted ? { status: TIMED_OUT, timedOut: true } : { status };
  } catch (/** @type {any} */ error) {
    if (!error.syscall?.startsWith('spawn')) throw error;
    return error.code === 'ENOENT'
      ? { status: complain(`${argv[0]} was not found`, NOT_FOUND) }
      : { status: complain(`${argv[0]} cannot be run (${error.code})`, CANNOT_RUN) };
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Record<string, string>} flags @param {string[]} argv */
async function run(flags, ...argv) {
  const { lock: name } = flags;
  if (name === undefined) throw new UsageError('--lock is missing');
  const [waitMs, minHoldMs, ttlMs, timeoutMs] = ['wait', 'min-hold', 'ttl', 'timeout'].map((flag) =>
    millisecondsIn(flags, flag),
  );
  // Standard output belongs to the command.
  const logger = { log: console.error, warn: console.error, error: console.error };
  const [client, signals] = [openClient({ ...settingsOf(flags), logger }), new Signals()];
  const { signal } = signals.interruption;

  /** @param {import('../../index.js').Lock} lock */
  async function job(lock) {
    signal.throwIfAborted();
    const { startedAt, env } = await call(addon.beginRun, [name, { lock, ttlMs }], client);
    const how = { env, lost: lock.signal, timeoutMs, signals };
    const { status, timedOut = false } = await runCommand(argv, how);
    if (timedOut) complain(`the job ${name} timed out after ${flags.timeout} s`, status);
    if (startedAt && !lock.signal.aborted) {
      await call(addon.endRun, [name, startedAt, status, timedOut, { lock }], client);
    }
    return status;
  }
  try {
    const options = { waitMs, minHoldMs, ttlMs, signal };
    const { acquired, holder, lost, value } = await call(
      addon.withLock,
      [name, job, options],
      client,
    );
    if (!acquired) {
      return complain(
        `another run holds the lock ${name}${holder ? `: ${holder}` : ''}`,
        LOCK_IS_HELD,
      );
    }
    if (lost) return complain(`the lock ${name} was lost while the command ran`, 1);
    return signals.endAsCommandDid(value);
  } catch (error) {
    if (!signal.aborted || error !== signal.reason) throw error;
    // The lock may have been acquired, so the background release gets a moment to finish.
    await sleep(RELEASE_MS);
    return signals.endAsCommandDid(statusAfter(signal.reason));
  }
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'run --lock NAME -- COMMAND…',
  summary: 'Run a command while no other run holds the lock',
  help: `Runs COMMAND, with no shell, and holds the lock until it has ended. It passes on the standard
streams, signals and the exit status. If another run holds the lock, it exits with 75. If the lock is
lost, it ends the command and exits with 1.

  --lock NAME      The lock, as for withLock.
  --wait SECONDS   How long to wait for another run's lock. Default 0.
  --min-hold SECONDS
                   After a shorter command, the lock expires this long after it was taken.
  --ttl SECONDS    How long the lock outlives a run that is killed. Default 60.
  --timeout SECONDS
                   End the command after this long, and exit with 124.
  --prefix PREFIX  The prefix of the lock's key.`,
  options: {
    lock: { type: 'string' },
    wait: { type: 'string' },
    'min-hold': { type: 'string' },
    ttl: { type: 'string' },
    timeout: { type: 'string' },
    prefix: { type: 'string' },
  },
  operands: 'a command',
  run,
};
