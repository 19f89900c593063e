// A client never gives U+FFFD in place of bytes that are not UTF-8, and always gives a real one.
import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { loseReply, pass, status } from '../support/faults.mjs';
import { commandOn, commands, onBothTransports, serverTest } from '../support/harness.mjs';

const [BYTES, REAL] = [Buffer.from('"caf\xe9"', 'latin1'), '"caf\ufffd"'];
const NOT_TEXT = { message: /is not UTF-8 text.*\{ bytes: true \}/, nonRetryable: true };
function loggedClient(settings) {
  const lines = [];
  const keep = (line) => lines.push(line);
  return [createClient({ logger: { log: keep, warn: keep, error: keep }, ...settings }), lines];
}
const fill = (redis, value) =>
  Promise.all([redis.run('SET', 'k', value), redis.run('HSET', 'h', 'f', value, 'g', 'fine')]);
const READS = [
  (client) => client.command(['HGET', 'h', 'f']),
  (client) => client.command(['HGETALL', 'h']),
  (client) => client.pipeline(commands('SET other 1', 'HGET h f')),
  (client) => client.pipeline(commands('INCR n', 'HGET h f'), { atomic: true }),
  (client) => client.get('k'),
  (client) => client.getMany(['none', 'k']),
  (client) => client.requester.request({ body: ['GET', 'k'] }),
];

onBothTransports(
  'a read of bytes that are not UTF-8 names the option',
  async ({ redis, gateway, transport }) => {
    await fill(redis, BYTES);
    for (const read of READS) {
      gateway.script(pass, status(503));
      await assert.rejects(read(createClient({ transport })), NOT_TEXT, String(read));
    }
    assert.equal(await redis.run('GET', 'n'), '1');
  },
);

onBothTransports('a U+FFFD that is stored is read', async ({ redis, transport }) => {
  const [client, lines] = loggedClient({ transport });
  await fill(redis, REAL);
  for (const read of READS) assert.match(JSON.stringify(await read(client)), /caf\ufffd/);
  assert.deepEqual(lines, []);
});

serverTest(
  'only the garbled entry of a pipeline, or call of a request, fails',
  async ({ redis }) => {
    const client = createClient();
    await fill(redis, BYTES);
    const [bad, good] = await client.pipeline(commands('HGET h f', 'HGET h g'), {
      keepErrors: true,
    });
    assert.deepEqual([NOT_TEXT.message.test(bad.error), good], [true, { result: 'fine' }]);
    const joined = await Promise.allSettled(
      ['f', 'g'].map((field) => client.command(['HGET', 'h', field])),
    );
    assert.deepEqual(
      joined.map(({ status: outcome }) => outcome),
      ['rejected', 'fulfilled'],
    );
  },
);

serverTest(
  "a pop is checked against the guard's record, and runs once",
  async ({ redis, gateway }) => {
    const [client, lines] = loggedClient();
    await redis.run('RPUSH', 'q', REAL, BYTES, REAL, BYTES, 'last');
    for (const faults of [[], [loseReply, pass, loseReply]]) {
      gateway.script(...faults);
      assert.deepEqual(await client.command(['LPOP', 'q']), { result: REAL });
      gateway.script(...faults);
      await assert.rejects(client.command(['LPOP', 'q']), { ...NOT_TEXT, mayHaveRun: true });
    }
    assert.deepEqual([await redis.run('LRANGE', 'q', 0, -1), lines], [['last'], []]);
  },
);

serverTest(
  'an escaped U+FFFD is checked, and the letters of that escape are not',
  async ({ redis, gateway }) => {
    await fill(redis, BYTES);
    gateway.script(status(200, '{"result":"caf\\ufffd"}'));
    await assert.rejects(createClient().command(['HGET', 'h', 'f']), NOT_TEXT);
    await redis.run('SET', 'k', '\\ufffd');
    gateway.requests.length = 0;
    await createClient().command(['GET', 'k']);
    assert.equal(gateway.requests.length, 1);
  },
);

serverTest(
  'where the server cannot tell, the result is given with a warning',
  async ({ redis }) => {
    const [client, lines] = loggedClient();
    await fill(redis, REAL);
    assert.deepEqual(await client.command(['HGET', 'h', 'f']), { result: REAL });
    assert.match(lines.join(), /U\+FFFD.*\{ bytes: true \}/);
  },
  { profile: 'proxy' },
);

serverTest(
  "redisCommand gives the original's result, in one request",
  async ({ redis, gateway }) => {
    await fill(redis, BYTES);
    assert.deepEqual(
      [await commandOn(gateway)('GET k'), gateway.requests.length],
      [{ result: REAL }, 1],
    );
  },
);
