// The example's database: Upstash if there are credentials, else a local one that fails on demand.
import { startDatabase } from 'seed-redis-native/testing';

/** Gives nothing if the environment names a database. */
export async function startLocalDatabase() {
  if (process.env.UPSTASH_REDIS_REST_URL || process.env.UPSTASH_REDIS_REST_TOKEN) {
    console.log('Using the Upstash credentials from the environment.');
    return undefined;
  }
  console.log('No Upstash credentials: using a local database that misbehaves.');
  const database = await startDatabase();
  Object.assign(process.env, database.env);
  return database;
}
