'use strict';
// A client's `scan`, `entries` and `dump`, as async iterators. See src/node/exports/scans.rs.

const { addon } = require('./addon.js');
const { run } = require('./call.js');

/**
 * @typedef {import('./call.js').Client} Client
 * @typedef {import('../../index.js').Row} Row
 */

/**
 * Lets a generator see that `return` was called. Normally `return` takes effect only at the next
 * `yield`, and a run of empty pages never yields.
 * @template Item
 * @param {(isStopped: () => boolean) => AsyncGenerator<Item, void, void>} generate
 */
function stoppable(generate) {
  let isStopped = false;
  const items = generate(() => isStopped);
  const end = items.return.bind(items);
  items.return = (value) => {
    isStopped = true;
    return end(value);
  };
  return items;
}

/** @param {Client} client @param {unknown} filter @param {unknown} options */
const scan = (client, filter, options) =>
  stoppable(async function* (isStopped) {
    let page = { keys: [], cursor: undefined };
    do {
      page = await run(addon.scanPage, [page.cursor, filter, options], client);
      if (isStopped()) return;
      yield* page.keys;
    } while (page.cursor !== null);
  });

/** @param {Client} client @param {unknown} key @param {unknown} options */
const entries = (client, key, options) =>
  stoppable(async function* (isStopped) {
    let [items, position] = [[], undefined];
    do {
      [items, position] = await run(addon.entriesPage, [position, key, options], client);
      if (isStopped()) return;
      yield* items;
    } while (position !== null);
  });

/** Hands lists of rows from a running dump to its iterator, one at a time. */
class Handover {
  /** @type {(rows?: Row[]) => void} */
  #arrive = () => {};
  /** @type {((wantsMore: boolean) => void) | undefined} */
  #answer;
  #isClosed = false;
  /** Resolves to the next rows, or to `undefined` once the dump has ended. */
  next = this.#expectRows();

  /** @returns {Promise<Row[] | undefined>} */
  #expectRows() {
    return new Promise((resolve) => (this.#arrive = resolve));
  }

  /** @param {Row[]} rows @returns {Promise<boolean> | false} whether more are wanted */
  deliver = (rows) => {
    this.#arrive(rows);
    return !this.#isClosed && new Promise((resolve) => (this.#answer = resolve));
  };

  end = () => this.#arrive();

  async take() {
    const rows = await this.next;
    if (rows) this.next = this.#expectRows();
    return rows;
  }

  askForMore() {
    this.#answer?.(true);
  }

  close() {
    this.#isClosed = true;
    this.#answer?.(false);
  }
}

/** Ends the dump of a garbage-collected iterator, which never runs its `finally` block. */
const dropped = new FinalizationRegistry((/** @type {Handover} */ handover) => handover.close());

/**
 * @param {Client} client @param {unknown} filter @param {unknown} options
 * @param {(leftOut: number) => void} [onEnd] is told how many locks and records were left out
 */
function dump(client, filter, options, onEnd) {
  const handover = new Handover();
  const iterator = stoppable(async function* (isStopped) {
    const call = run(addon.dump, [handover.deliver, filter, options], client);
    call.then(handover.end, handover.end);
    try {
      for (let rows; (rows = await handover.take()); handover.askForMore()) {
        if (isStopped()) return;
        for (const row of rows) yield row;
      }
      const leftOut = await call;
      onEnd?.(leftOut);
    } finally {
      handover.close();
    }
  });
  dropped.register(iterator, handover);
  return iterator;
}

module.exports = { dump, entries, scan };
