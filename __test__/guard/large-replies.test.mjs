// The guard gives results that are too large for one reply a few at a time. All of them have run.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { commands, onBothTransports, range, serverTest } from '../support/harness.mjs';

const limited = { profile: 'upstash', maxBytes: 20_000 };
const runsOf = async (redis, name) =>
  Number((await redis.run('INFO', 'commandstats')).match(`cmdstat_${name}:calls=(\\d+)`)[1]);

const WAYS = {
  pipe: (client, list) => client.pipe(list),
  pipeline: (client, list) => client.pipeline(list),
  transaction: (client, list) => client.pipeline(list, { atomic: true }),
};
for (const [way, send] of Object.entries(WAYS)) {
  for (const last of ['HSET h a 1', 'HINCRBY h a 1']) {
    serverTest(
      `a result that can never come repeats nothing after it (${way}, ${last})`,
      async ({ redis }) => {
        await redis.run('SET', 'huge', 'x'.repeat(30_000));
        const client = lib.createClient({ exactlyOnce: true, logger: false });
        await assert.rejects(send(client, commands('SADD s 1', 'GET huge', last)), {
          mayHaveRun: true,
          message: /max request size/,
        });
        assert.equal(await runsOf(redis, last.split(' ')[0].toLowerCase()), 1);
      },
      limited,
    );
  }
}

serverTest(
  "a script's own BUSY is its result in a later slice too",
  async ({ redis }) => {
    await redis.run('SET', 'large', 'x'.repeat(12_000));
    const script = "redis.call('INCR', KEYS[1]) return redis.error_reply('BUSY with an import')";
    const entries = await lib
      .createClient({ exactlyOnce: true })
      .pipeline([...commands('GET large', 'GET large'), ['EVAL', script, 1, 'n']], {
        keepErrors: true,
      });
    assert.deepEqual([entries[2].error, await redis.run('GET', 'n')], ['BUSY with an import', '1']);
  },
  limited,
);

onBothTransports(
  'a read that is too large is sent once, with a warning',
  async ({ redis, gateway, logs }) => {
    await redis.run('SET', 'k', JSON.stringify('x'.repeat(60_000)));
    const headers = { Authorization: `Bearer ${gateway.token}` };
    const byHand = async (path, init) => {
      const response = await lib.wrapFetch(fetch)(gateway.url + path, { headers, ...init });
      assert.deepEqual(
        [response.status, await response.json()],
        [200, { error: 'ERR max request size exceeded' }],
      );
      return null;
    };
    for (const read of [
      () => lib.readCanonicalValue('k'),
      () => lib.readSeedSnapshot('k'),
      () => lib.readCanonicalEnvelopeMeta('k'),
      () => byHand('/get/k'),
      () => byHand('/pipeline', { method: 'POST', body: '[["GET","k"],["GET","other"]]' }),
    ]) {
      [gateway.requests.length, logs.length] = [0, 0];
      assert.deepEqual([await read(), gateway.requests.length], [null, 1], String(read));
      assert.match(logs.join(), /^warn:.*max request size exceeded/, String(read));
    }
  },
  { profile: 'upstash', maxBytes: 50_000 },
);

for (const [code, error] of [
  [400, 'ERR max request size exceeded'],
  [400, 'ERR max response size exceeded'],
  [413, 'ERR max response size exceeded'],
]) {
  serverTest(`pops run once when their reply is a ${code} ${error}`, async ({ redis, gateway }) => {
    const tooLarge = async ({ run, send }) => (await run(), send(code, { error }));
    const pop = (exactlyOnce) =>
      lib.createClient({ exactlyOnce }).pipeline(commands('LPOP q', 'LPOP q'));
    await redis.run('RPUSH', 'q', ...range(6));
    gateway.script(tooLarge);
    assert.deepEqual(await pop(), [{ result: '0' }, { result: '1' }]);
    gateway.script(tooLarge);
    await assert.rejects(pop(false), { mayHaveRun: true });
    assert.equal(await redis.run('LLEN', 'q'), 2);
  });
}
