'use strict';
// Checks the rows of a file as they are read. See src/node/exports/audit.rs.

const { addon } = require('../core/addon.js');
const { run, runSync } = require('../core/call.js');
const { counted } = require('./messages.js');

class Audit {
  #native;
  /** Whether enough keys are waiting for `compare`. */
  isFull = false;
  /** How many keys were selected, had expired, and were not selected. `close` sets the counts. */
  counts = { keys: 0, expired: 0, unselected: 0 };

  /** @param {import('./options.js').Choices} choices @param {{ compares: boolean }} use */
  constructor(choices, { compares }) {
    this.#native = runSync(addon.openAudit, [compares, choices]);
  }

  /** @param {unknown} row */
  add(row) {
    this.isFull = runSync(addon.auditRow, [this.#native, row]);
  }

  close() {
    this.counts = runSync(addon.closeAudit, [this.#native]);
  }

  /** A misspelt pattern must not look like a success. @param {string} name of the file */
  requireMatch(name) {
    const { keys, unselected } = this.counts;
    if (keys > 0 || unselected === 0) return;
    throw new Error(`the patterns match none of the ${counted(unselected, 'key')} in ${name}`);
  }

  /** @param {import('../core/call.js').Client} client @returns {Promise<number>} */
  countExisting(client) {
    return run(addon.countExisting, [this.#native], client);
  }

  /** @param {import('../core/call.js').Client} client @returns {Promise<{ key: string, problem: string }[]>} */
  compare(client) {
    return run(addon.compareRows, [this.#native], client);
  }
}

module.exports = { Audit };
