'use strict';
// `seed-redis-native run`

const { setTimeout: sleep } = require('node:timers/promises');
const { createClient } = require('../client.js');
const { Command, statusAfter } = require('./command.js');
const { UsageError, numberIn, settingsOf } = require('./options.js');
const { complain } = require('./messages.js');

/** 75 is `EX_TEMPFAIL` of sysexits.h. 126 and 127 mean the same as in a shell. */
const [LOCK_IS_HELD, CANNOT_RUN, NOT_FOUND] = [75, 126, 127];
const RELEASE_MS = 1000;
/** @type {NodeJS.Signals[]} */
const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'];

/** @param {Record<string, string>} flags @param {string} name */
function millisecondsIn(flags, name) {
  const seconds = numberIn(
    flags,
    name,
    'a number of seconds',
    (number) => number > 0 || name !== 'ttl',
  );
  return seconds === undefined ? undefined : Math.ceil(1000 * seconds);
}

/** @param {Record<string, string>} flags @param {string[]} argv */
async function run(flags, ...argv) {
  if (flags.lock === undefined) throw new UsageError('--lock is missing');
  const [waitMs, minHoldMs, ttlMs] = ['wait', 'min-hold', 'ttl'].map((name) =>
    millisecondsIn(flags, name),
  );
  // Standard output belongs to the command.
  const logger = { log: console.error, warn: console.error, error: console.error };
  const client = createClient({ ...settingsOf(flags), logger });

  const interruption = new AbortController();
  /** @type {InstanceType<typeof Command> | undefined} */
  let command;
  for (const signal of PASSED_ON) {
    process.on(signal, () => (command ? command.passOn(signal) : interruption.abort(signal)));
  }
  // Ctrl-Z is ignored: a suspended process could not renew the lock, but the command would run on.
  process.on('SIGTSTP', () => {});

  /** @param {import('../../index.js').Lock} lock */
  function job(lock) {
    interruption.signal.throwIfAborted();
    lock.signal.throwIfAborted();
    command = new Command(argv);
    return command.status(lock.signal);
  }
  try {
    const outcome = await client.withLock(flags.lock, job, {
      waitMs,
      minHoldMs,
      ttlMs,
      signal: interruption.signal,
    });
    if (!outcome.acquired)
      return complain(`another run holds the lock ${flags.lock}`, LOCK_IS_HELD);
    return outcome.lost
      ? complain(`the lock ${flags.lock} was lost while the command ran`, 1)
      : outcome.value;
  } catch (/** @type {any} */ error) {
    // The lock may have been acquired, so the background release gets a moment to finish.
    if (error === interruption.signal.reason) return sleep(RELEASE_MS, statusAfter(error));
    if (!error.syscall?.startsWith('spawn')) throw error;
    return error.code === 'ENOENT'
      ? complain(`${argv[0]} was not found`, NOT_FOUND)
      : complain(`${argv[0]} cannot be run (${error.code})`, CANNOT_RUN);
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
  --prefix PREFIX  The prefix of the lock's key.`,
  options: {
    lock: { type: 'string' },
    wait: { type: 'string' },
    'min-hold': { type: 'string' },
    ttl: { type: 'string' },
    prefix: { type: 'string' },
  },
  operands: 'a command',
  run,
};
