'use strict';
// Goes through the iterable of `setMany` or `deleteMany`, as fast as Rust asks for items.

const { addon } = require('./addon.js');

/**
 * Never rejects.
 * @param {{ resumeFeed?: (wantsMore: boolean) => void }} call
 * @param {Iterable<unknown> | AsyncIterable<unknown>} source
 * @param {object} sink
 */
async function feed(call, source, sink) {
  const resumed = () => new Promise((resolve) => (call.resumeFeed = resolve));
  try {
    if (Symbol.asyncIterator in source) {
      for await (const item of source) {
        if (!(addon.offerItem(call, sink, item) ?? (await resumed()))) break;
      }
    } else {
      // Not `for await`, so that a short list is taken whole inside the call, and keeps its order.
      for (const item of source) {
        if (!(addon.offerItem(call, sink, item) ?? (await resumed()))) break;
      }
    }
    addon.endFeed(call, sink, false, undefined);
  } catch (thrown) {
    addon.endFeed(call, sink, true, thrown);
  }
}

module.exports = { feed };
