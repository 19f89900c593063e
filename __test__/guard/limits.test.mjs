// Upstash's limits on one command fail that command, and take nothing from the others.
import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { loseReply } from '../support/faults.mjs';
import { dataKeys, range, rejectionOf, serverTest } from '../support/harness.mjs';
import { likeUpstash, UPSTASH_SAYS } from '../support/profiles.mjs';

const options = { profile: likeUpstash({ recordBytes: 50_000 }) };

for (const [limit, oversized] of Object.entries({
  longKey: ['RPUSH', 'k'.repeat(40_000), 1],
  largeRecord: ['RPUSH', 'list', 'x'.repeat(60_000)],
})) {
  const error = UPSTASH_SAYS[limit];
  const counters = (count) => range(count, (at) => ['INCR', `n${at}`]);
  const commands = counters(6).toSpliced(3, 0, oversized);
  const entries = range(6, () => ({ result: 1 })).toSpliced(3, 0, { error });

  serverTest(
    `"${error}" fails only its own joined call, and the next call is guarded`,
    async ({ gateway }) => {
      const client = createClient({ retries: 0 });
      const send = (command) => client.command(command).catch((it) => ({ error: it.redisError }));
      assert.deepEqual(await Promise.all(commands.map(send)), entries);
      gateway.script(loseReply);
      assert.deepEqual(await client.command(['INCR', 'n0'], { retries: 1 }), { result: 2 });
      assert.equal((await rejectionOf(client.command(oversized))).mayHaveRun, undefined);
    },
    options,
  );

  serverTest(
    `"${error}" is one entry of a pipeline, and stops a whole transaction`,
    async ({ redis }) => {
      const client = createClient({ retries: 0 });
      await assert.rejects(client.pipeline(commands, { atomic: true }));
      assert.deepEqual(await dataKeys(redis), []);
      assert.deepEqual(await client.pipeline(commands, { keepErrors: true }), entries);
    },
    options,
  );

  serverTest(
    `"${error}" from the middle of the script makes no joined call run twice`,
    async ({ redis, gateway }) => {
      gateway.script(async ({ run, send }) => (await run(), send(400, { error })));
      const client = createClient();
      const outcomes = await Promise.all(counters(4).map((command) => client.command(command)));
      assert.deepEqual(
        [outcomes, await redis.run('GET', 'n0')],
        [entries.slice(0, 3).concat(entries[0]), '1'],
      );
    },
  );
}

serverTest(
  'a full Upstash takes deletes and reads',
  async ({ redis }) => {
    await redis.run('MSET', 'a', 1, 'b', 2);
    const client = createClient();
    await assert.rejects(client.set('c', 3), { redisError: UPSTASH_SAYS.full });
    assert.deepEqual([await client.deleteMany(['a']), await client.get('b')], [1, 2]);
  },
  { profile: likeUpstash({ usedShare: 1 }) },
);
