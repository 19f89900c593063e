'use strict';
// `createClient`: the same exports as the top level uses, bound to settings of their own.

const { addon } = require('./addon.js');
const { asyncExport, runSync, syncExport, topLevel } = require('./call.js');
const { dump, entries, scan } = require('./iterators.js');
const { createRequester } = require('./requester.js');

/** Creates the client handle that the addon's exports take. @param {unknown} settings */
function openClient(settings) {
  /** @type {import('./call.js').Client} */
  const client = { native: topLevel.native };
  client.native = runSync(addon.createClient, [settings], client);
  return client;
}

/** @param {unknown} settings @returns {import('../../index.js').Client} */
function createClient(settings) {
  const client = openClient(settings);
  return {
    command: asyncExport(addon.command, client),
    pipeline: asyncExport(addon.redisPipeline, client),
    get: asyncExport(addon.get, client),
    set: asyncExport(addon.set, client),
    update: asyncExport(addon.update, client),
    getMany: asyncExport(addon.getMany, client),
    setMany: asyncExport(addon.setMany, client),
    deleteMany: asyncExport(addon.deleteMany, client),
    pipe: asyncExport(addon.pipe, client),
    restore: asyncExport(addon.restore, client),
    getBytes: asyncExport(addon.getBytes, client),
    setBytes: asyncExport(addon.setBytes, client),
    withLock: asyncExport(addon.withLock, client),
    status: asyncExport(addon.status, client),
    stats: syncExport(addon.stats, client),
    requester: createRequester(client),

    scan: (filter, options) => scan(client, filter, options),
    entries: (key, options) => entries(client, key, options),
    dump: (filter, options) => dump(client, filter, options),
  };
}

module.exports = { createClient, openClient };
