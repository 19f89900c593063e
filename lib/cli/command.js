'use strict';
// A user's command as a child process, with all the processes that it starts.

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { constants } = require('node:os');
const { setTimeout: sleep } = require('node:timers/promises');
const { startWatchdog } = require('../core/watchdog.js');
const { signalSession } = require('./session.js');

const HAS_GROUPS = process.platform !== 'win32';
const GRACE_MS = 10_000;
const POLL_MS = 25;

/**
 * The exit status that a shell reports for a process killed by `signal`.
 * @param {NodeJS.Signals} signal
 */
const statusAfter = (signal) => 128 + constants.signals[signal];

class Command {
  #child;
  #wasAskedToEnd = false;

  /**
   * The command gets a session of its own, so that signals also reach its child processes.
   * @param {string[]} argv
   * @param {Record<string, string>} variables added to the environment
   */
  constructor([program, ...args], variables) {
    const env = { ...process.env, ...variables };
    this.#child = spawn(program, args, { stdio: 'inherit', detached: HAS_GROUPS, env });
  }

  /** @param {NodeJS.Signals} signal */
  passOn(signal) {
    this.#wasAskedToEnd ||= !signal.startsWith('SIGUSR');
    this.#send(signal);
  }

  /**
   * Gives the exit status. When `mustEnd` aborts, the command is asked to end, and then killed.
   * @param {AbortSignal} mustEnd
   */
  async status(mustEnd) {
    const { pid } = this.#child;
    const dismissWatchdog = pid !== undefined && HAS_GROUPS ? startWatchdog(-pid) : undefined;
    /** @type {NodeJS.Timeout | undefined} */
    let killing;
    const end = () => {
      this.passOn('SIGTERM');
      killing = setTimeout(() => this.#send('SIGKILL'), GRACE_MS);
    };
    mustEnd.addEventListener('abort', end);
    try {
      const [code, signal] = await once(this.#child, 'exit');
      if (this.#wasAskedToEnd) await this.#endTheRest(mustEnd);
      return /** @type {number} */ (code ?? statusAfter(signal));
    } finally {
      mustEnd.removeEventListener('abort', end);
      clearTimeout(killing);
      await dismissWatchdog?.();
    }
  }

  /**
   * Waits for the rest of the session, and then kills it. A signal ends a shell at once,
   * while the shell's children may still be cleaning up.
   * @param {AbortSignal} mustEnd
   */
  async #endTheRest(mustEnd) {
    const killAt = performance.now() + GRACE_MS;
    while (this.#send(0) && !mustEnd.aborted && performance.now() < killAt) await sleep(POLL_MS);
    this.#send('SIGKILL');
  }

  /** Gives whether any process of the command is left. @param {NodeJS.Signals | 0} signal */
  #send(signal) {
    const { pid } = this.#child;
    return pid !== undefined && signalSession(pid, signal);
  }
}

module.exports = { Command, statusAfter };
