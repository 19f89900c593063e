'use strict';
// The JavaScript half of a call. Rust makes every decision, and calls the methods below for
// whatever needs the engine: JSON, the environment, callbacks, timers and exceptions.

const { AsyncResource } = require('node:async_hooks');
const { channel } = require('node:diagnostics_channel');
const { Bridge } = require('./addon.js');
const { describe, toThrowable } = require('./errors.js');
const { fetchOnce } = require('./fetch.js');
const { unwatch, watch } = require('./signals.js');

const attempts = channel('seed-redis:attempt');
/** @type {Map<number, Call>} */
const pending = new Map();
/** How to stop working on each open question, by ticket. @type {Map<number, () => void>} */
const withdrawals = new Map();
/** @type {import('../index.js').Logger | false | undefined} */
let logger;
let lastId = 0;

/** As an `AsyncResource`, it runs callbacks in the caller's `AsyncLocalStorage` context. */
class Call extends AsyncResource {
  /** Exceptions, which Rust refers to by index. @type {unknown[]} */
  thrown = [];
  env = process.env;
  /** @type {AbortSignal | undefined} */
  signal;
  /** @type {((progress: import('../index.js').Progress) => void) | undefined} */
  onProgress;
  /** @type {unknown} */
  value;
  /** The description of the error, as JSON. @type {string | undefined} */
  failure;
  /** @type {((nothing?: undefined) => void) | undefined} */
  onSettled;

  /** @param {unknown[]} args */
  constructor(args) {
    super('seed-redis');
    this.args = args;
  }

  get now() {
    return Date.now();
  }

  /** @param {unknown} value */
  stringify(value) {
    return JSON.stringify(value);
  }

  /** @param {string} text @returns {unknown} `undefined` if it is not JSON */
  parse(text) {
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  }

  /** @param {object} object */
  keys(object) {
    return Object.keys(object);
  }

  /** @param {any} value */
  list(value) {
    return value[Symbol.iterator] ? [...value] : value;
  }

  /** @param {(argument: unknown) => unknown} callback @param {unknown} argument */
  apply(callback, argument) {
    return callback(argument);
  }

  /** @param {unknown} exception */
  keep(exception) {
    return describe(exception, this.thrown.push(exception) - 1);
  }

  /** @param {typeof logger} chosen */
  useLogger(chosen) {
    logger = chosen;
  }

  /** @param {'log' | 'warn' | 'error'} method @param {string} line */
  async log(method, line) {
    try {
      await this.runInAsyncScope(() => logger !== false && (logger ?? console)[method](line));
    } catch {
      // A broken logger must not cost a run.
    }
  }

  /** @param {string} attempt as JSON */
  trace(attempt) {
    this.runInAsyncScope(() => attempts.publish(JSON.parse(attempt)));
  }

  /** @param {Call['onProgress']} onProgress */
  useProgress(onProgress) {
    this.onProgress = onProgress;
  }

  /** @param {number} done @param {number} total */
  progress(done, total) {
    if (this.onProgress) this.runInAsyncScope(this.onProgress, undefined, { done, total });
  }

  /**
   * @param {number} ticket
   * @param {(data: unknown) => unknown} hook
   * @param {unknown} data
   * @param {unknown} meta handed back with the data, for the envelope
   */
  async beforePublish(ticket, hook, data, meta) {
    try {
      await hook(data);
      this.answer(ticket, { data, meta });
    } catch (thrown) {
      this.answer(ticket, { failed: true, thrown });
    }
  }

  /** @param {AbortSignal} signal */
  watch(signal) {
    this.signal = signal;
    return watch(signal, bridge);
  }

  /**
   * @param {number} ticket
   * @param {string} url
   * @param {Record<string, string>} headers
   * @param {string | null} body
   * @param {number} timeoutMs
   */
  async fetch(ticket, url, headers, body, timeoutMs) {
    const controller = new AbortController();
    withdrawals.set(ticket, () => controller.abort());
    const send = () => fetchOnce({ url, headers, body, timeoutMs }, controller);
    this.answer(ticket, await this.runInAsyncScope(send));
  }

  /** @param {number} ticket @param {number} ms */
  sleep(ticket, ms) {
    // Set first, because a stub may fire the timer before it returns.
    withdrawals.set(ticket, () => clearTimeout(timer));
    const timer = this.runInAsyncScope(() => globalThis.setTimeout(() => this.answer(ticket), ms));
  }

  /** @param {number} ticket @param {unknown} [value] */
  answer(ticket, value) {
    withdrawals.delete(ticket);
    bridge.answer(this, ticket, value);
  }

  /** @param {number} ticket */
  withdraw(ticket) {
    withdrawals.get(ticket)?.();
    withdrawals.delete(ticket);
  }

  /** @param {unknown} value */
  succeed(value) {
    this.value = value;
    this.onSettled?.();
  }

  /** @param {string} failure */
  fail(failure) {
    this.failure = failure;
    this.onSettled?.();
  }

  /** @returns {any} */
  outcome() {
    if (this.failure === undefined) return this.value;
    throw toThrowable(JSON.parse(this.failure), this.thrown, this.signal);
  }
}

// The slower copy of a hedged write outlives its call, and may still have a trace to deliver.
const bridge = new Bridge((id) => pending.get(id) ?? new Call([]));

/**
 * Runs an async helper. Its error is made after the `await`, so the stack shows the caller.
 * @param {string} helper
 * @param {unknown[]} args
 */
async function run(helper, args) {
  const call = new Call(args);
  const id = (lastId = (lastId + 1) >>> 0);
  const settled = new Promise((resolve) => (call.onSettled = resolve));
  pending.set(id, call);
  try {
    bridge.start(call, id, helper, attempts.hasSubscribers);
    await settled;
  } finally {
    pending.delete(id);
    if (call.signal) unwatch(call.signal);
  }
  return call.outcome();
}

/**
 * @param {string} helper
 * @param {unknown[]} args
 */
function runSync(helper, args) {
  const call = new Call(args);
  bridge.start(call, 0, helper, false);
  return call.outcome();
}

module.exports = { run, runSync };
