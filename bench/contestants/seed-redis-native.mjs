import {
  acquireLockSafely,
  atomicPublish,
  configure,
  readCanonicalValue,
  releaseLock,
  writeExtraKey,
  writeExtraKeys,
} from 'seed-redis-native';

/** @param {import('./client.mjs').Tuning} tuning @returns {import('./client.mjs').Client} */
export function connect(tuning) {
  configure({ logger: false, ...tuning });
  return {
    write: writeExtraKey,
    writeMany: writeExtraKeys,
    read: readCanonicalValue,
    publish: (key, data, ttl) => atomicPublish(key, data, null, ttl),
    lock: (domain, runId) => acquireLockSafely(domain, runId, 60_000),
    release: releaseLock,
  };
}
