// A record of a large result shrinks to its mark once that result has arrived.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'seed-redis-native';
import { gate, late, loseReply, pass, stall, status } from '../support/faults.mjs';
import { commands, outputOf, serverTest } from '../support/harness.mjs';
import { commandsRun } from '../support/redis.mjs';

const LARGE = 'x'.repeat(2e6);
const READ_AND_COUNT = commands('GET large', 'INCR n');
const JOB = `import { createClient } from 'seed-redis-native';
  const [{ result }] = await createClient().pipeline(${JSON.stringify(READ_AND_COUNT)});
  console.log(result.length);`;

const isShrinking = ({ commands: [words] }) => /^\d+:$/.test(words.at(-1));
const recordsIn = async (redis) => {
  const slots = await redis.run('KEYS', '*seed-guard:*:*');
  return Promise.all(slots.map((key) => redis.run('GET', key)));
};
async function untilShrunk(redis) {
  while ((await recordsIn(redis)).some((record) => record.length > 20)) await sleep(10);
}

serverTest('short processes leave a few bytes, which expire', async ({ redis, gateway }) => {
  await redis.run('SET', 'large', LARGE);
  for (const faults of [[], [loseReply], [pass, status(503)]]) {
    gateway.script(...faults);
    assert.equal(await outputOf(JOB), '2000000\n');
  }
  const records = await recordsIn(redis);
  assert.ok(records.length >= 3 && records.join('').length < 60, records.join().slice(0, 99));
  for (const key of await redis.run('KEYS', 'seed-guard:*')) {
    assert.ok((await redis.run('TTL', key)) > 0);
  }
});

serverTest(
  'a process ends though the server never answers that request',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'large', LARGE);
    gateway.otherwise = (request) => (isShrinking(request) ? stall : pass);
    assert.equal(await outputOf(JOB), '2000000\n');
    assert.deepEqual(gateway.requests.map(isShrinking), [false, true]);
  },
);

serverTest(
  'it is billed apart, under a prefix too, and only for a large result',
  async ({ redis, gateway }) => {
    const client = createClient({ prefix: 'app:' });
    await redis.run('SET', 'app:large', LARGE);
    await redis.run('CONFIG', 'RESETSTAT');
    await client.pipeline(commands('GET small', 'INCR n'));
    await client.pipeline(READ_AND_COUNT);
    while (client.stats().billedCommands < 6 + 6 + 3) await sleep(10);
    assert.deepEqual([await commandsRun(redis), gateway.requests.length], [6 + 6 + 3, 3]);
    assert.match((await recordsIn(redis)).join(), /^\d+:$/);
  },
);

serverTest('the slower copy of a hedged request still does nothing', async ({ redis, gateway }) => {
  await redis.run('SET', 'large', LARGE);
  const slower = late();
  gateway.script(slower);
  await createClient({ hedgeAfterMs: 20 }).pipeline(READ_AND_COUNT);
  await untilShrunk(redis);
  await slower.land();
  assert.equal(await redis.run('GET', 'n'), '1');
});

serverTest("a late one leaves a newer request's record alone", async ({ redis, gateway }) => {
  await redis.run('SET', 'large', LARGE);
  const [client, shrinking] = [createClient(), late()];
  gateway.script(pass, shrinking);
  await client.pipeline(READ_AND_COUNT);
  await shrinking.arrived;
  gateway.script(async (exchange) => {
    await exchange.run();
    await shrinking.land();
    exchange.response.destroy();
  });
  assert.deepEqual(await client.command(['INCR', 'n']), { result: 2 });
});

serverTest(
  'a record stays whole while a joined call still needs it',
  async ({ redis, gateway }) => {
    await redis.run('MSET', 'a', LARGE, 'b', LARGE);
    const [client, held] = [createClient(), gate()];
    gateway.script(loseReply, pass, held);
    const take = (key, baseDelayMs) => client.command(['GETDEL', key], { baseDelayMs });
    delete process.env.WM_SEED_RETRY_DELAY_MS;
    const [first, second] = [take('a', 0), take('b', 1000)];
    await Promise.all([first, held.arrived]);
    held.release();
    assert.equal((await second).result, LARGE);
    await untilShrunk(redis);
  },
);

serverTest(
  'a record that has filled the server shrinks too',
  async ({ redis }) => {
    await redis.run('SET', 'large', LARGE);
    const [, used] = /used_memory:(\d+)/.exec(await redis.run('INFO'));
    await redis.run('CONFIG', 'SET', 'maxmemory', Number(used) + 1e6);
    await createClient().pipeline(READ_AND_COUNT);
    await untilShrunk(redis);
    assert.equal(await redis.run('SET', 'k', 1), 'OK');
  },
  { profile: 'redis' },
);

serverTest(
  'a result that is too large to arrive leaves no large record',
  async ({ redis }) => {
    await redis.run('SET', 'large', LARGE);
    await assert.rejects(createClient().pipeline(READ_AND_COUNT), /max request size/);
    await untilShrunk(redis);
  },
  { profile: 'upstash', maxBytes: 1e6 },
);
