'use strict';
// Checks the rows of a file as they are read. See src/node/exports/audit.rs.

const { addon } = require('../addon.js');
const { run, runSync } = require('../call.js');

class Audit {
  #native;
  /** Whether enough keys are waiting for `compare`. */
  isFull = false;
  /** How many keys were selected, and how many of them had expired. `close` sets both counts. */
  counts = { keys: 0, expired: 0 };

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

  /** @param {import('../call.js').Client} client @returns {Promise<{ key: string, problem: string }[]>} */
  compare(client) {
    return run(addon.compareRows, [this.#native], client);
  }
}

module.exports = { Audit };
