'use strict';
// `createClient`: the same exports as the top level uses, bound to settings of their own.

const { addon } = require('./addon.js');
const { asyncExport, run, runSync, syncExport, topLevel } = require('./call.js');

/** @param {unknown} settings @returns {import('../index.js').Client} */
function createClient(settings) {
  /** @type {import('./call.js').Client} */
  const client = { native: topLevel.native };
  client.native = runSync(addon.createClient, [settings], client);

  return {
    command: asyncExport(addon.command, client),
    pipeline: asyncExport(addon.redisPipeline, client),
    get: asyncExport(addon.get, client),
    set: asyncExport(addon.set, client),
    getMany: asyncExport(addon.getMany, client),
    setMany: asyncExport(addon.setMany, client),
    deleteMany: asyncExport(addon.deleteMany, client),
    pipe: asyncExport(addon.pipe, client),
    getBytes: asyncExport(addon.getBytes, client),
    setBytes: asyncExport(addon.setBytes, client),
    withLock: asyncExport(addon.withLock, client),
    stats: syncExport(addon.stats, client),
    requester: { request: asyncExport(addon.request, client) },

    scan: (filter, options) => scan(client, filter, options),
  };
}

/** @param {import('./call.js').Client} client @param {unknown} filter @param {unknown} options */
function scan(client, filter, options) {
  let isStopped = false;
  const keys = (async function* () {
    let page = { keys: [], cursor: undefined };
    do {
      page = await run(addon.scanPage, [page.cursor, filter, options], client);
      if (isStopped) return;
      yield* page.keys;
    } while (page.cursor !== null);
  })();
  // A generator hears of `return` only at its next `yield`, which empty pages never reach.
  const end = keys.return.bind(keys);
  keys.return = (value) => {
    isStopped = true;
    return end(value);
  };
  return keys;
}

module.exports = { createClient };
