'use strict';
// A user's command as a child process, with all the processes that it starts.

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { constants } = require('node:os');
const { startWatchdog } = require('../watchdog.js');

const HAS_GROUPS = process.platform !== 'win32';
const GRACE_MS = 10_000;

/** As a shell reports it. @param {NodeJS.Signals} signal */
const statusAfter = (signal) => 128 + constants.signals[signal];

class Command {
  #child;

  /**
   * It gets a process group of its own, so that a signal reaches what a script has started too.
   * @param {string[]} words
   */
  constructor([program, ...args]) {
    this.#child = spawn(program, args, { stdio: 'inherit', detached: HAS_GROUPS });
  }

  /** @param {NodeJS.Signals} signal */
  send(signal) {
    const { pid } = this.#child;
    try {
      if (pid !== undefined) process.kill(HAS_GROUPS ? -pid : pid, signal);
    } catch {
      // The command has ended already.
    }
  }

  /** Gives the exit status. `mustEnd` asks the command to end, and kills it if it does not. @param {AbortSignal} mustEnd */
  async status(mustEnd) {
    const { pid } = this.#child;
    const dismissWatchdog = pid !== undefined && HAS_GROUPS ? startWatchdog(-pid) : undefined;
    /** @type {NodeJS.Timeout | undefined} */
    let killing;
    const end = () => {
      this.send('SIGTERM');
      killing = setTimeout(() => this.send('SIGKILL'), GRACE_MS);
    };
    mustEnd.addEventListener('abort', end);
    try {
      const [code, signal] = await once(this.#child, 'exit');
      return /** @type {number} */ (code ?? statusAfter(signal));
    } finally {
      mustEnd.removeEventListener('abort', end);
      clearTimeout(killing);
      if (mustEnd.aborted) this.send('SIGKILL');
      await dismissWatchdog?.();
    }
  }
}

module.exports = { Command, statusAfter };
