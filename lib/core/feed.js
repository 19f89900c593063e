'use strict';
// Iterates over the input of a method such as `setMany`, as fast as Rust asks for items.

const { addon } = require('./addon.js');

/**
 * Wraps `source` so that it can be closed while `next()` is pending, and is closed only once.
 * @param {AsyncIterable<unknown>} source
 */
function closable(source) {
  const iterator = source[Symbol.asyncIterator]();
  /** @type {Promise<IteratorResult<unknown>> | undefined} */
  let closed;
  const close = async () => iterator.return?.() ?? { done: true, value: undefined };
  const items = {
    [Symbol.asyncIterator]: () => items,
    next: () => iterator.next(),
    return: () => (closed ??= close()),
  };
  return items;
}

/**
 * Never rejects.
 * @param {{ resumeFeed?: (wantsMore: boolean) => void, closeFeed?: () => void }} call
 * @param {Iterable<unknown> | AsyncIterable<unknown>} source
 * @param {object} sink
 */
async function feed(call, source, sink) {
  const resumed = () => new Promise((resolve) => (call.resumeFeed = resolve));
  try {
    if (Symbol.asyncIterator in source) {
      const items = closable(source);
      call.closeFeed = () => void items.return().catch(() => {});
      for await (const item of items) {
        if (!(addon.offerItem(call, sink, item) ?? (await resumed()))) break;
      }
    } else {
      // Without `for await`, a short list is read synchronously, so its writes keep call order.
      for (const item of source) {
        if (!(addon.offerItem(call, sink, item) ?? (await resumed()))) break;
      }
    }
    addon.endFeed(call, sink, false, undefined);
  } catch (thrown) {
    addon.endFeed(call, sink, true, thrown);
  } finally {
    call.closeFeed = undefined;
  }
}

module.exports = { feed };
