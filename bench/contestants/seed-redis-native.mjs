import {
  acquireLockSafely,
  atomicPublish,
  configure,
  createClient,
  readCanonicalValue,
  releaseLock,
  withLock,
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
    async seed(domain, entries) {
      const { acquired } = await withLock(domain, (lock) =>
        writeExtraKeys(entries, { atomic: true, lock }),
      );
      if (!acquired) throw new Error('the lock was held');
    },
    load: (entries) => createClient(tuning).setMany(entries),
    readMany: (keys) => createClient(tuning).getMany(keys),
    copy(match, rename) {
      const { dump, restore } = createClient(tuning);
      async function* renamed() {
        for await (const row of dump({ match })) yield { ...row, key: rename(row.key) };
      }
      return restore(renamed());
    },
  };
}
