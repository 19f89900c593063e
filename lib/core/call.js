'use strict';
// The JavaScript half of a call. Rust makes every decision, and uses the members below for whatever
// needs the engine: JSON, the environment, callbacks, timers and exceptions.
// See src/node/bridge/engine.rs.

const { AsyncResource } = require('node:async_hooks');
const { channel } = require('node:diagnostics_channel');
const { addon } = require('./addon.js');
const { debug, wantsDebug } = require('./debug.js');
const { describe, kept, prepareThrow } = require('./errors.js');
const json = require('./json.js');
const { isProtected } = require('./protected-mark.js');
const { unwatch, watch } = require('./signals.js');
const { asUpdate, isInsideUpdate } = require('./updates.js');

/**
 * @typedef {import('./addon.js').Export} Export
 * @typedef {{ native: object, logger?: import('../../index.js').Logger | false }} Client
 */

const attempts = channel('seed-redis:attempt');
/** @type {Map<number, Call>} */
const pending = new Map();
/** Maps each pending ticket to a function that cancels its work. @type {Map<number, () => void>} */
const withdrawals = new Map();
/** The Rust `Fence` behind each lock that a job was given. @type {WeakMap<object, object>} */
const fences = new WeakMap();
let lastId = 0;
const nextId = () => (lastId = (lastId % 0xffffffff) + 1);

/** A call is an `AsyncResource`, so callbacks run in the caller's `AsyncLocalStorage` context. */
class Call extends AsyncResource {
  id = nextId();
  env = process.env;
  wantsTraces = attempts.hasSubscribers;
  isSettled = false;
  /** @type {unknown} */
  value;
  /** @type {ReturnType<typeof prepareThrow> | undefined} */
  makeError;
  /** @type {object | undefined} */
  errorFields;
  /** @type {AbortSignal | undefined} */
  signal;
  /** @type {AbortController | undefined} */
  lockController;
  /** @type {((wantsMore: boolean) => void) | undefined} */
  resumeFeed;
  /** @type {(() => void) | undefined} */
  closeFeed;
  /** @type {((nothing?: undefined) => void) | undefined} */
  onSettled;

  /**
   * @param {Client} client
   * @param {unknown[]} args
   */
  constructor(client, args) {
    super('seed-redis');
    this.client = client;
    this.native = client.native;
    this.args = args;
  }

  /** Tools that look for open handles call this method. */
  hasRef() {
    return pending.has(this.id);
  }

  // The outcome

  /** @param {unknown} value */
  succeed(value) {
    if (!this.isSettled) this.value = value;
    this.isSettled = true;
    this.onSettled?.();
  }

  /** @param {string} description */
  fail(description) {
    if (!this.isSettled) this.makeError = prepareThrow(JSON.parse(description));
    this.succeed(undefined);
  }

  /** @param {object} fields */
  addToError(fields) {
    this.errorFields = fields;
  }

  /** @returns {any} */
  outcome() {
    if (this.makeError) throw this.makeError(this.signal, this.errorFields);
    return this.value;
  }

  // The process

  get now() {
    return Date.now();
  }

  get isProtected() {
    return isProtected();
  }

  get host() {
    return require('node:os').hostname();
  }

  get execArgv() {
    return process.execArgv;
  }

  /** @param {Client['logger']} logger */
  useLogger(logger) {
    this.client.logger = logger;
  }

  /** @param {'log' | 'warn' | 'error'} method @param {string} line */
  async log(method, line) {
    const { logger } = this.client;
    try {
      await this.runInAsyncScope(() => logger !== false && (logger ?? console)[method](line));
    } catch {
      // An exception from the logger must not fail the call.
    }
  }

  /** @param {string} line */
  debug(line) {
    debug(line);
  }

  /** @param {string} attempt as JSON */
  trace(attempt) {
    this.runInAsyncScope(() => attempts.publish(JSON.parse(attempt)));
  }

  // Values

  object() {
    return {};
  }

  /** @param {number} length */
  array(length) {
    return Object.assign([], { length });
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

  /** @param {unknown} value */
  stringifyExactly(value) {
    return json.stringifyExactly(value);
  }

  /** @param {string} text @param {string} mark */
  parseMarked(text, mark) {
    return json.parseMarked(text, mark);
  }

  /** @param {unknown} value */
  lostMember(value) {
    return json.lostMember(value);
  }

  /** @param {unknown} value */
  classOf(value) {
    return json.classOf(value);
  }

  /** @param {object} object */
  keys(object) {
    return Object.keys(object);
  }

  /** @param {any} value @param {number} most */
  list(value, most) {
    if (Array.isArray(value) || !value[Symbol.iterator]) return value;
    const items = [];
    for (const item of value) if (items.push(item) === most) break;
    return items;
  }

  /** @param {object} value */
  isIterable(value) {
    return Symbol.iterator in value || Symbol.asyncIterator in value;
  }

  /** @param {unknown[][]} arrays */
  flatten(arrays) {
    return arrays.length === 1 ? arrays[0] : arrays.flat();
  }

  /** @param {any} value */
  byteView(value) {
    if (ArrayBuffer.isView(value)) {
      return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
    }
    return this.classOf(value).endsWith('ArrayBuffer') ? new Uint8Array(value) : undefined;
  }

  /** @param {unknown} value */
  keep(value) {
    const id = nextId();
    kept.set(id, value);
    return id;
  }

  /** @param {number} id */
  kept(id) {
    return kept.get(id);
  }

  /** @param {number} id */
  forget(id) {
    kept.delete(id);
  }

  /** @param {unknown} exception */
  describe(exception) {
    return describe(exception);
  }

  // The caller's code

  /** @param {(argument: unknown) => unknown} callback @param {unknown} argument */
  callBack(callback, argument) {
    return this.runInAsyncScope(callback, undefined, argument);
  }

  /** @param {(value: unknown) => unknown} change */
  asUpdate(change) {
    return asUpdate(change);
  }

  get isInsideUpdate() {
    return isInsideUpdate();
  }

  /** @param {number} ticket @param {unknown} promise */
  async awaitValue(ticket, promise) {
    try {
      this.answer(ticket, { value: await promise });
    } catch (thrown) {
      this.answer(ticket, { failed: true, thrown });
    }
  }

  /** @param {AbortSignal} signal */
  watch(signal) {
    this.signal = signal;
    return watch(signal, this);
  }

  /** @param {object} fence */
  createLock(fence) {
    // The call's signal only aborts the wait for the lock, and that wait is over.
    if (this.signal) unwatch(this.signal);
    this.signal = undefined;
    this.lockController = new AbortController();
    const lock = Object.freeze({ signal: this.lockController.signal });
    fences.set(lock, fence);
    return lock;
  }

  /** @param {object} lock */
  fenceOf(lock) {
    return fences.get(lock);
  }

  /** @param {string} description */
  abortLock(description) {
    const reason = prepareThrow(JSON.parse(description))();
    this.runInAsyncScope(() => this.lockController?.abort(reason));
  }

  /** @param {any} source @param {object} sink */
  feed(source, sink) {
    void require('./feed.js').feed(this, source, sink);
  }

  // The fetch transport

  /**
   * @param {number} headTicket
   * @param {number} bodyTicket
   * @param {import('./fetch.js').FetchRequest} request
   */
  fetch(headTicket, bodyTicket, request) {
    const controller = new AbortController();
    withdrawals.set(bodyTicket, () => controller.abort());
    /** @type {import('./fetch.js').Listener} */
    const listener = {
      onHead: (report) => this.answer(headTicket, report),
      onBody: (report) => this.answer(bodyTicket, report),
    };
    const send = () =>
      request.carrier?.send(request, controller, listener) ??
      require('./fetch.js').fetchOnce(request, controller, listener);
    void this.runInAsyncScope(send);
  }

  /** @param {number} ticket @param {number} ms */
  sleep(ticket, ms) {
    // The withdrawal is registered first, because a `setTimeout` stub may fire synchronously.
    withdrawals.set(ticket, () => clearTimeout(timer));
    const timer = this.runInAsyncScope(() => globalThis.setTimeout(() => this.answer(ticket), ms));
  }

  /** @param {number} ticket @param {unknown} [value] */
  answer(ticket, value) {
    withdrawals.delete(ticket);
    addon.answer(this, ticket, value);
  }

  /** @param {number} ticket */
  withdraw(ticket) {
    withdrawals.get(ticket)?.();
    withdrawals.delete(ticket);
  }
}

// A request, such as the slower copy of a hedge, can outlive its call and still deliver a trace.
const findCall = (/** @type {number} */ id) =>
  pending.get(id) ?? (endedCall ??= new Call(topLevel, []));
/** @type {Call | undefined} */
let endedCall;
/** @type {Client} */
const topLevel = {
  native: addon.openThread(findCall, { hasRef: () => pending.size > 0 }, wantsDebug),
};

/**
 * Runs an async export. The error is created after the `await`, so its stack shows the caller.
 * @param {Export} start
 * @param {unknown[]} args
 */
async function run(start, args, client = topLevel) {
  const call = new Call(client, args);
  const settled = new Promise((resolve) => (call.onSettled = resolve));
  pending.set(call.id, call);
  try {
    start(call);
    await settled;
  } finally {
    pending.delete(call.id);
    call.closeFeed?.();
    if (call.signal) unwatch(call.signal);
  }
  return call.outcome();
}

/**
 * @param {Export} start
 * @param {unknown[]} args
 */
function runSync(start, args, client = topLevel) {
  const call = new Call(client, args);
  start(call);
  return call.outcome();
}

/** @type {(start: Export, client?: Client) => (...args: unknown[]) => Promise<any>} */
const asyncExport =
  (start, client) =>
  (...args) =>
    run(start, args, client);

/** @type {(start: Export, client?: Client) => (...args: unknown[]) => any} */
const syncExport =
  (start, client) =>
  (...args) =>
    runSync(start, args, client);

module.exports = { asyncExport, run, runSync, syncExport, topLevel };
