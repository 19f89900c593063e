// KEYS and SCAN leave the guard's records out.
import assert from 'node:assert/strict';
import { Redis } from '@upstash/redis';
import { createClient, wrapFetch } from 'seed-redis-native';
import { status } from '../support/faults.mjs';
import { all, commands, serverTest } from '../support/harness.mjs';

const ID = '0123456789abcdef';
const USERS_KEYS = [
  'k',
  'seed-guard:notes',
  `seed-guard:${ID}:notes`,
  `seed-guard:${ID.slice(1)}`,
].toSorted();

/** Leaves a list and a record, and both again under a prefix. */
async function fill(redis, gateway) {
  for (const options of [{}, { prefix: 'app:' }]) {
    gateway.script(status(504));
    await createClient(options).command(['DEL', 'none']);
  }
  await redis.run('MSET', ...USERS_KEYS.flatMap((key) => [key, 1]));
  assert.ok((await redis.run('DBSIZE')) >= USERS_KEYS.length + 4);
}

serverTest('every way to list keys gives only those of users', async ({ redis, gateway }) => {
  await fill(redis, gateway);
  const client = createClient();
  const sdk = new Redis(client.requester);
  const headers = { Authorization: `Bearer ${gateway.token}` };
  const byHand = async (path, more) => {
    const response = await wrapFetch(fetch)(gateway.url + path, {
      headers: { ...headers, ...more },
    });
    return (await response.json()).result;
  };
  for (const list of [
    async () => (await client.command(['keys', '*'])).result,
    async () => (await client.command(['KEYS', '*'], { bytes: true })).result.map(String),
    async () => (await client.command(['SCAN', 0, 'COUNT', 99])).result[1],
    async () => (await client.pipeline(commands('SET k 1', 'KEYS *')))[1].result,
    async () => (await client.pipeline(commands('SCAN 0 COUNT 99'), { atomic: true }))[0].result[1],
    () => all(client.scan()),
    () => sdk.keys('*'),
    () => byHand('/keys/*'),
    async () => (await byHand('/scan/0/count/99', { 'Upstash-Encoding': 'base64' }))[1].map(atob),
  ]) {
    assert.deepEqual((await list()).toSorted(), USERS_KEYS, String(list));
  }
});

serverTest(
  "a pattern may name the records, and the cursor is the server's",
  async ({ redis, gateway }) => {
    await fill(redis, gateway);
    const { command } = createClient();
    const names = async (pattern) => (await command(['KEYS', pattern])).result.toSorted();
    assert.deepEqual(
      await names('*seed-guard*'),
      (await redis.run('KEYS', '*seed-guard*')).toSorted(),
    );
    assert.deepEqual(await names('app:*'), []);
    const [cursor] = await redis.run('SCAN', 0, 'COUNT', 1);
    assert.equal((await command(['SCAN', 0, 'COUNT', 1])).result[0], cursor);
  },
);

serverTest("with Upstash's WITHTYPE, a record's type goes with it", async ({ gateway }) => {
  gateway.script(status(200, { result: ['7', [`seed-guard:${ID}:0`, 'string', 'k', 'hash']] }));
  assert.deepEqual(await createClient().command(['SCAN', 0, 'WITHTYPE']), {
    result: ['7', ['k', 'hash']],
  });
});
