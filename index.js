'use strict';
// The public face. index.d.ts documents each export, and src/node/exports/ implements it.

const { addon } = require('./lib/core/addon.js');
const { asyncExport, run, runSync, syncExport } = require('./lib/core/call.js');
const { isRedisError } = require('./lib/core/errors.js');

// The helpers that this package was made for. src/node/exports/ reads their arguments, and
// src/helpers/seeder/ has their rules.
exports.writeExtraKey = asyncExport(addon.writeExtraKey);
exports.extendExistingTtl = asyncExport(addon.extendExistingTtl);
exports.redisCommand = asyncExport(addon.redisCommand);

// These three load their code on first use, which keeps a seeder's start short.
/** @param {unknown} settings */
exports.createClient = (settings) => require('./lib/core/client.js').createClient(settings);
/** @param {typeof globalThis.fetch} fetch @param {import('./index.js').CallOptions} [options] */
exports.wrapFetch = (fetch, options) =>
  require('./lib/register/wrap-fetch.js').wrapFetch(fetch, options);
exports.protectRequests = () => require('./lib/register/protect.js').protectRequests();

exports.configure = syncExport(addon.configure);
exports.stats = syncExport(addon.stats);

exports.redisPipeline = asyncExport(addon.redisPipeline);

exports.writeExtraKeys = asyncExport(addon.writeExtraKeys);
exports.atomicPublish = asyncExport(addon.atomicPublish);

exports.writeSeedMeta = asyncExport(addon.writeSeedMeta);
exports.writeExtraKeyWithMeta = asyncExport(addon.writeExtraKeyWithMeta);
exports.writeFreshnessMetadata = asyncExport(addon.writeFreshnessMetadata);
exports.writeFreshnessMetadataSafely = asyncExport(addon.writeFreshnessMetadataSafely);

exports.extendExistingTtlDetailed = asyncExport(addon.extendExistingTtlDetailed);

exports.acquireLock = asyncExport(addon.acquireLock);
exports.acquireLockSafely = asyncExport(addon.acquireLockSafely);
exports.releaseLock = asyncExport(addon.releaseLock);
exports.withLock = asyncExport(addon.withLock);

exports.readCanonicalValue = asyncExport(addon.readCanonicalValue);
exports.verifySeedKey = asyncExport(addon.readCanonicalValue);
exports.readExistingSeedMeta = asyncExport(addon.readExistingSeedMeta);
exports.readCanonicalEnvelopeMeta = asyncExport(addon.readCanonicalEnvelopeMeta);
exports.readSeedSnapshot = asyncExport(addon.readSeedSnapshot);

exports.isRedisError = isRedisError;
exports.parseRetryAfterMs = syncExport(addon.parseRetryAfterMs);
exports.isTransientRedisError = syncExport(addon.isTransientRedisError);
exports.PERMANENT_4XX_STATUSES = new Set(runSync(addon.permanentStatuses, []));

/**
 * The loop is here so that `fn` runs at once and in its caller's context. Rust decides the rest.
 * @param {() => unknown} fn
 * @param {number} [maxRetries]
 * @param {number} [delayMs]
 */
exports.withRetry = async function withRetry(fn, maxRetries, delayMs) {
  runSync(addon.checkRetryArguments, [fn, maxRetries, delayMs]);
  for (let attempts = 1; ; attempts += 1) {
    try {
      return await fn();
    } catch (thrown) {
      await run(addon.backOff, [thrown, attempts, maxRetries, delayMs]);
    }
  }
};
