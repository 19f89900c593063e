// Bytes in commands, and large values that are not text.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { createClient } from 'seed-redis-native';
import { loseReply, pass, status } from '../support/faults.mjs';
import { namesSent, onBothTransports, serverTest } from '../support/harness.mjs';

const BYTES = Buffer.from([0xff, 0, 0xfe, 10]);
const bytes = { bytes: true };

for (const exactlyOnce of [false, true]) {
  onBothTransports(
    `any one word may be bytes, and so may the reply (exactlyOnce: ${exactlyOnce})`,
    async ({ redis, gateway, transport }) => {
      const { command } = createClient({ transport, exactlyOnce, logger: false });
      gateway.script(status(503));
      await command(['SET', 'a/b c', BYTES, 'EX', 60, 'GET'], { idempotent: true });
      await command(['HSET', 'h', 'f', BYTES, 'g&=+', 'é ?']);
      await command(['HSET', 'h', BYTES, 1]);
      await command(['SET', BYTES, 'v']);
      await command(['RPUSH', 'list', 'OK', new Uint8Array(BYTES).buffer]);
      assert.ok((await redis.run('TTL', 'a/b c')) > 0);
      assert.equal(await redis.run('GET', BYTES), 'v');
      for (const [words, result] of [
        [['GET', 'a/b c'], BYTES],
        [
          ['HMGET', 'h', 'f', 'g&=+', BYTES, 'none'],
          [BYTES, Buffer.from('é ?'), Buffer.from('1'), null],
        ],
        [
          ['SSCAN', 'none', 0],
          [Buffer.from('0'), []],
        ],
        [
          ['LPOP', 'list', 2],
          [Buffer.from('OK'), BYTES],
        ],
        [['HLEN', 'h'], 3],
        [['TYPE', 'h'], Buffer.from('hash')],
      ]) {
        gateway.script(status(429));
        assert.deepEqual(await command(words, bytes), { result });
      }
    },
  );
}

serverTest('bytes are pushed and popped once after lost replies', async ({ redis, gateway }) => {
  const { command } = createClient({ exactlyOnce: true });
  gateway.script(loseReply);
  await command(['RPUSH', 'q', BYTES]);
  await command(['RPUSH', 'q', 'next']);
  gateway.script(pass, loseReply);
  assert.deepEqual(await command(['LPOP', 'q'], bytes), { result: BYTES });
  assert.deepEqual(await redis.run('LRANGE', 'q', 0, -1), ['next']);
});

serverTest('what cannot be sent exactly is refused by name', async ({ gateway }) => {
  const { command, pipeline, pipe } = createClient();
  for (const [call, message] of [
    [() => command(['SET', BYTES, BYTES]), /^command can have only one Buffer/],
    [() => command([BYTES, 'k']), /^command must start with/],
    [() => command(['SET', '..', BYTES]), /^command: .*argument 1 cannot/],
    [() => command(['HSET', 'h', BYTES, '']), /^command: .*argument 3 cannot/],
    [() => command(['HSET', 'h', 'f', BYTES, '_token', 1]), /^command: .*argument 4 cannot/],
    [() => pipeline([['SET', 'k', BYTES]]), /^commands\[0\]\[2\] is a Buffer/],
    [() => pipe([['SET', 'k', BYTES]]), /^commands\[0\]\[2\] is a Buffer/],
  ]) {
    await assert.rejects(call(), { name: 'TypeError', message });
  }
  assert.deepEqual(gateway.requests, []);
});

for (const profile of ['proxy', 'srh']) {
  serverTest(
    `${profile} refuses bytes by name, and never runs a command without them`,
    async ({ redis }) => {
      const { command } = createClient();
      await redis.run('SET', 'k', 'kept');
      for (const words of [
        ['SET', 'k', BYTES],
        ['DEL', 'k', BYTES],
      ]) {
        await assert.rejects(command(words), {
          message: /^A command with a Buffer needs a server/,
        });
      }
      const read = command(['GET', 'k'], bytes);
      if (profile === 'srh') assert.deepEqual(await read, { result: Buffer.from('kept') });
      else await assert.rejects(read, { message: /^The option bytes needs a server/ });
      assert.equal(await redis.run('GET', 'k'), 'kept');
    },
    { profile },
  );
}

for (const [profile, mostBytes] of [
  ['upstash', 2.1e6],
  ['srh', 15e6],
]) {
  onBothTransports(
    `2 MB of zeros are stored, in order (${profile})`,
    async ({ redis, gateway, transport }) => {
      const [client, zeros] = [createClient({ transport }), Buffer.alloc(2e6)];
      const [, read] = await Promise.all([
        client.setBytes('k', zeros, { ttl: 60 }),
        client.getBytes('k'),
      ]);
      assert.ok(read.equals(zeros) && (await redis.run('TTL', 'k')) > 0);
      assert.ok(client.stats().requestBytes < mostBytes, namesSent(gateway).join());
    },
    { profile },
  );
}

serverTest(
  'a value that base64 makes too large gives an error that says so',
  async ({ redis }) => {
    const client = createClient();
    await client.setBytes('k', Buffer.alloc(9e6, 0xff));
    const why = { message: /too large .* base64 adds a third/, redisError: /max request size/ };
    await assert.rejects(client.command(['GET', 'k'], bytes), why);
    await redis.run('ACL', 'SETUSER', 'default', '-eval');
    await assert.rejects(client.getBytes('k'), why);
  },
  { profile: 'upstash' },
);

onBothTransports(
  'getBytes gives whatever setBytes has stored',
  async ({ gateway, transport }) => {
    const [client, value] = [createClient({ transport }), randomBytes(8e6)];
    await client.setBytes('k', value);
    gateway.script(pass, pass, pass, pass, status(503));
    assert.ok(value.equals(await client.getBytes('k')));
  },
  { profile: 'upstash' },
);

serverTest(
  'getBytes never joins the pieces of two values',
  async ({ redis, gateway }) => {
    const [client, values] = [createClient(), [randomBytes(500_000), randomBytes(499_000)]];
    const replacingWith =
      (next) =>
      ({ commands: [[name]] }) =>
        name === 'GETRANGE'
          ? async (exchange) => (await pass(exchange), redis.run('SET', 'k', next()))
          : pass;
    await redis.run('SET', 'k', values[0]);
    let pieces = 0;
    gateway.otherwise = replacingWith(() => values[Number((pieces += 1) > 4)]);
    assert.ok(values[1].equals(await client.getBytes('k')));
    gateway.otherwise = replacingWith(() => randomBytes(100_000));
    await redis.run('SET', 'k', values[0]);
    await assert.rejects(client.getBytes('k'), /getBytes gave up/);
  },
  { profile: 'upstash', maxBytes: 100_000 },
);

onBothTransports('Infinity is a word', async ({ transport }) => {
  const { command } = createClient({ transport });
  await command(['ZADD', 'z', Infinity, 'last', -Infinity, 'first']);
  assert.deepEqual(await command(['ZRANGEBYSCORE', 'z', -Infinity, Infinity, 'WITHSCORES']), {
    result: ['first', '-inf', 'last', 'inf'],
  });
});
