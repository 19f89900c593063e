'use strict';
// The requester that `new Redis(…)` of `@upstash/redis` uses. See src/node/exports/requester.rs.

const { addon } = require('./addon.js');
const { run, runSync } = require('./call.js');
const { isRedisError } = require('./errors.js');

/**
 * Builds the reply to a pipeline that was refused as a whole. Only the SDK can create an
 * `UpstashError`, which it does when it maps an entry that has an error. Under `keepErrors` the SDK
 * creates no error, so our error is thrown with only that name.
 * @param {import('../../index.js').CaughtError} error
 */
function refusedPipeline(error) {
  const entry = { error: error.redisError };
  const map = (/** @type {(entry: object, index: number) => unknown} */ read) => {
    error.name = 'UpstashError';
    try {
      read(entry, 0);
    } catch (/** @type {any} */ theirs) {
      if (theirs.name === error.name) Object.setPrototypeOf(error, Object.getPrototypeOf(theirs));
    }
    throw error;
  };
  return Object.assign([entry], entry, { map });
}

/** @param {import('./call.js').Client} client @returns {import('../../index.js').Requester} */
const createRequester = (client) => ({
  async request(request) {
    try {
      return await run(addon.request, [request], client);
    } catch (error) {
      if (isRedisError(error) && error.redisError && error.results) return refusedPipeline(error);
      throw error;
    }
  },
  get upstashSyncToken() {
    return runSync(addon.syncToken, [], client);
  },
  set upstashSyncToken(token) {
    runSync(addon.setSyncToken, [token], client);
  },
});

module.exports = { createRequester };
