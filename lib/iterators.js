'use strict';
// A client's `scan`, `entries` and `dump`, as async iterators. See src/node/exports/scans.rs.

const { addon } = require('./addon.js');
const { run } = require('./call.js');

/** @typedef {import('./call.js').Client} Client */

/**
 * A generator hears of `return` only at its next `yield`, which empty pages never reach.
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

/** @param {Client} client @param {unknown} filter @param {unknown} options */
const dump = (client, filter, options) =>
  stoppable(async function* (isStopped) {
    /** @type {(rows?: import('../index.js').Row[]) => void} */
    let arrive;
    /** @type {((wantsMore: boolean) => void) | undefined} */
    let answer;
    /** @returns {Promise<import('../index.js').Row[] | undefined>} nothing once the call has ended */
    const expectRows = () => new Promise((resolve) => (arrive = resolve));
    const deliver = (/** @type {import('../index.js').Row[]} */ rows) => {
      arrive(rows);
      return new Promise((resolve) => (answer = resolve));
    };
    let next = expectRows();
    const call = run(addon.dump, [deliver, filter, options], client);
    const end = () => arrive();
    call.then(end, end);
    try {
      for (let rows = await next; rows; rows = await next) {
        if (isStopped()) return;
        next = expectRows();
        for (const row of rows) yield row;
        answer?.(true);
      }
      await call;
    } finally {
      answer?.(false);
    }
  });

module.exports = { dump, entries, scan };
