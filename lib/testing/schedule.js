'use strict';
// Chooses the fault for each request to a user's database: a staged fault, a random fault or none.

const { inspect, types } = require('node:util');
const { late, loseReply, pass, reset, status } = require('./faults.js');
const { isShrinking, ownCommandsReader } = require('./own-commands.js');
const { seededRandom } = require('./random.js');

/**
 * @typedef {import('../../testing.js').FaultKind} FaultKind
 * @typedef {import('./gateway.js').Fault} Fault
 */

/**
 * A `timeout` fault closes the connection after this long, or a client with no timeout would wait
 * for ever. The time is longer than any of this package's default timeouts.
 */
const LONGEST_SILENCE_MS = 20_000;

/** @param {boolean} holds @param {string} name @param {string} wanted @param {unknown} given */
function demand(holds, name, wanted, given) {
  if (!holds) throw new TypeError(`${name} must be ${wanted} (got ${inspect(given)})`);
}

/** @param {object} options @param {string[]} names */
function refuseUnknown(options, names) {
  demand(typeof options === 'object' && options !== null, 'options', 'an object', options);
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown)
    throw new TypeError(`unknown option ${unknown} (the options are ${names.join(', ')})`);
}

class Schedule {
  /** @type {{ kind: FaultKind, times: number, when?: (commands: string[][]) => unknown, isDue: boolean }[]} */
  #staged = [];
  /** @type {ReturnType<typeof late>[]} */
  #lateRequests = [];
  #ownCommands = ownCommandsReader();
  #faultRate;
  #random;
  /**
   * Exceptions from `when` callbacks, kept because no caller can catch them at the time.
   * @type {unknown[]}
   */
  #exceptions = [];

  /** @type {Record<FaultKind, Fault>} */
  #faults = {
    429: status(429, { error: 'Too Many Requests' }),
    503: status(503, { error: 'Service Unavailable' }),
    timeout: ({ response }) => response.setTimeout(LONGEST_SILENCE_MS),
    reset,
    'lost-reply': loseReply,
    late: (exchange) => {
      const fault = late(status(504, { error: 'Gateway Timeout' }));
      this.#lateRequests.push(fault);
      return fault(exchange);
    },
  };
  #kinds = /** @type {FaultKind[]} */ (Object.keys(this.#faults));

  /** @param {import('../../testing.js').DatabaseOptions} options */
  constructor({ faultRate = 0, seed = 1 }) {
    demand(
      typeof faultRate === 'number' && faultRate >= 0 && faultRate <= 1,
      'faultRate',
      'a number from 0 to 1',
      faultRate,
    );
    demand(Number.isSafeInteger(seed), 'seed', 'a whole number', seed);
    this.#faultRate = faultRate;
    this.#random = seededRandom(seed);
  }

  /** @param {FaultKind} kind @param {import('../../testing.js').FailOptions} options */
  stage(kind, options = {}) {
    demand(Object.hasOwn(this.#faults, kind), 'kind', `one of ${this.#kinds.join(', ')}`, kind);
    refuseUnknown(options, ['times', 'when', 'optional']);
    const { times = 1, when, optional = false } = options;
    demand(typeof optional === 'boolean', 'optional', 'true or false', optional);
    demand(
      (Number.isInteger(times) && times > 0) || times === Infinity,
      'times',
      'a positive whole number',
      times,
    );
    demand(when === undefined || typeof when === 'function', 'when', 'a function', when);
    this.#staged.push({ kind, times, when, isDue: !optional });
  }

  /** Throws if the test has not tested what it staged. A second call finds nothing. */
  conclude() {
    const [exceptions, staged] = [this.#exceptions.splice(0), this.#staged.splice(0)];
    if (exceptions.length > 0) throw exceptions[0];
    const unplayed = staged
      .filter(({ isDue }) => isDue)
      .map(({ kind, when }) => `'${kind}'${when ? ` when ${when}` : ''}`);
    if (unplayed.length === 0) return;
    const advice = 'If a fault may go unused, stage it with { optional: true }';
    throw new Error(`a staged fault was never played: ${unplayed.join(', ')}. ${advice}`);
  }

  /** @param {import('./gateway.js').Request} request @returns {Fault} */
  faultFor(request) {
    const commands = this.#ownCommands(request.commands);
    if (isShrinking(commands)) return pass;
    const staged = this.#staged.find(
      ({ times, when }) => times > 0 && (!when || this.#chooses(when, commands)),
    );
    if (staged) Object.assign(staged, { times: staged.times - 1, isDue: false });
    const kind =
      staged?.kind ?? (this.#random.fraction() < this.#faultRate && this.#random.pick(this.#kinds));
    return kind ? this.#faults[kind] : pass;
  }

  async landLateRequests() {
    const requests = this.#lateRequests.splice(0);
    for (const request of requests) await request.land();
    return requests.length;
  }

  /** @param {(commands: string[][]) => unknown} when @param {string[][]} commands */
  #chooses(when, commands) {
    try {
      const answer = commands.length > 0 && when(commands);
      demand(!types.isPromise(answer), 'the result of when', 'true or false', answer);
      return answer;
    } catch (exception) {
      this.#exceptions.push(exception);
      return false;
    }
  }
}

module.exports = { Schedule, demand, refuseUnknown };
