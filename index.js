'use strict';
// The public face. index.d.ts documents each export, and src/helpers/ implements it.

const { run, runSync } = require('./lib/call.js');

/** @type {(helper: string) => (...args: unknown[]) => Promise<any>} */
const asyncHelper =
  (helper) =>
  (...args) =>
    run(helper, args);
/** @type {(helper: string) => (...args: unknown[]) => any} */
const syncHelper =
  (helper) =>
  (...args) =>
    runSync(helper, args);

exports.configure = syncHelper('configure');

exports.redisCommand = asyncHelper('redisCommand');
exports.redisPipeline = asyncHelper('redisPipeline');

exports.writeExtraKey = asyncHelper('writeExtraKey');
exports.writeExtraKeys = asyncHelper('writeExtraKeys');
exports.atomicPublish = asyncHelper('atomicPublish');

exports.writeSeedMeta = asyncHelper('writeSeedMeta');
exports.writeExtraKeyWithMeta = asyncHelper('writeExtraKeyWithMeta');
exports.writeFreshnessMetadata = asyncHelper('writeFreshnessMetadata');
exports.writeFreshnessMetadataSafely = asyncHelper('writeFreshnessMetadataSafely');

exports.extendExistingTtl = asyncHelper('extendExistingTtl');
exports.extendExistingTtlDetailed = asyncHelper('extendExistingTtlDetailed');

exports.acquireLock = asyncHelper('acquireLock');
exports.acquireLockSafely = asyncHelper('acquireLockSafely');
exports.releaseLock = asyncHelper('releaseLock');

exports.readCanonicalValue = asyncHelper('readCanonicalValue');
exports.verifySeedKey = asyncHelper('readCanonicalValue');
exports.readExistingSeedMeta = asyncHelper('readExistingSeedMeta');
exports.readCanonicalEnvelopeMeta = asyncHelper('readCanonicalEnvelopeMeta');
exports.readSeedSnapshot = asyncHelper('readSeedSnapshot');

exports.parseRetryAfterMs = syncHelper('parseRetryAfterMs');
exports.isTransientRedisError = syncHelper('isTransientRedisError');
exports.PERMANENT_4XX_STATUSES = new Set(runSync('permanentStatuses', []));

/**
 * The loop is here so that `fn` runs at once and in its caller's context. Rust decides the rest.
 * @param {() => unknown} fn
 * @param {number} [maxRetries]
 * @param {number} [delayMs]
 */
exports.withRetry = async function withRetry(fn, maxRetries, delayMs) {
  runSync('checkRetryArguments', [fn, maxRetries, delayMs]);
  for (let attempts = 1; ; attempts += 1) {
    try {
      return await fn();
    } catch (thrown) {
      await run('backOff', [thrown, attempts, maxRetries, delayMs]);
    }
  }
};
