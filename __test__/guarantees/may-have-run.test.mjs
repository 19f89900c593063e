// Once a command may have run, no retry, split or refusal forgets it.
import assert from 'node:assert/strict';
import { Redis } from '@upstash/redis';
import * as lib from 'seed-redis-native';
import { late, loseReply, pass, refuse, refuseSome, status } from '../support/faults.mjs';
import { commandOn, commands, onBothTransports, range, rejectionOf } from '../support/harness.mjs';

const READONLY = "READONLY You can't write against a read only replica.";
const guardedClient = (settings) => lib.createClient({ exactlyOnce: true, ...settings });
/** Runs the request and then `meanwhile`, and never answers. */
const runUnanswered =
  (meanwhile) =>
  async ({ run }) => {
    await run();
    await meanwhile?.();
  };

onBothTransports('a deleteMany whose reply is slow counts its keys', async ({ redis, gateway }) => {
  const keys = range(1000, (at) => `a key with a name of some length:${at}`);
  await redis.run('MSET', ...keys.flatMap((key) => [key, 1]));
  gateway.script(runUnanswered());
  assert.equal(await guardedClient({ timeoutMs: 500 }).deleteMany(keys), 1000);
});

onBothTransports('a setMany whose reply is slow runs once', async ({ redis, gateway }) => {
  const entries = range(200, (at) => ({ key: `k${at}`, value: 'x'.repeat(100) }));
  gateway.script(runUnanswered(() => redis.run('SET', 'k7', 'newer')));
  assert.equal(await guardedClient({ timeoutMs: 500 }).setMany(entries), 200);
  assert.equal(await redis.run('GET', 'k7'), 'newer');
});

onBothTransports(
  'a request that lands after its retry was refused is not run again',
  async ({ redis, gateway }) => {
    const held = late(status(504));
    const whileReadOnly = async ({ run, send }) => {
      await redis.run('REPLICAOF', '127.0.0.1', 1);
      const reply = await run();
      await redis.run('REPLICAOF', 'NO', 'ONE');
      await held.land();
      send(...reply);
    };
    gateway.script(held, whileReadOnly);
    assert.deepEqual(await guardedClient().command(['INCR', 'n']), { result: 1 });
    assert.deepEqual([await redis.run('GET', 'n'), gateway.requests.length], ['1', 3]);
  },
);

onBothTransports('refusals after a lost reply keep mayHaveRun', async ({ gateway }) => {
  const client = lib.createClient();
  gateway.otherwise = ({ path }) =>
    path === '/pipeline' ? refuseSome(() => true, READONLY) : refuse(READONLY);
  for (const call of [
    () => client.pipeline(commands('SET a 1', 'SET b 1')),
    () => client.setMany([{ key: 'a', value: 1 }]),
    () => client.deleteMany(['a']),
    () => client.set('a', 1),
    () => lib.writeExtraKeys([{ key: 'a', data: 1, ttl: 60 }]),
    () => lib.atomicPublish('a', 1, null, 60, { staging: false }),
  ]) {
    assert.equal((await rejectionOf(call())).mayHaveRun, undefined, String(call));
    gateway.script(loseReply);
    assert.equal((await rejectionOf(call())).mayHaveRun, true, String(call));
  }
});

onBothTransports('a failed meta write says that its data was written', async ({ gateway }) => {
  gateway.script(pass);
  gateway.otherwise = () => refuse(READONLY, 200);
  const written = lib.writeExtraKeyWithMeta('k', 1, 60, 1);
  assert.equal((await rejectionOf(written)).mayHaveRun, true);
});

onBothTransports(
  'joined pops whose reply is too large keep mayHaveRun through 429s',
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'q', 'a'.repeat(30_000), 'b'.repeat(30_000));
    gateway.script(pass);
    gateway.otherwise = () => status(429);
    const client = guardedClient();
    const pops = range(2, () => rejectionOf(client.command(['LPOP', 'q'])));
    const tags = (await Promise.all(pops)).map(({ mayHaveRun }) => mayHaveRun);
    assert.deepEqual([tags, await redis.run('LLEN', 'q')], [[true, true], 0]);
  },
  { profile: 'upstash', maxBytes: 50_000 },
);

onBothTransports('wrapFetch gives no answer that a later attempt outdated', async ({ gateway }) => {
  const post = (path, body, options) =>
    lib.wrapFetch(fetch, options)(gateway.url + path, {
      method: 'POST',
      headers: { Authorization: `Bearer ${gateway.token}` },
      body: JSON.stringify(body),
    });
  gateway.script(loseReply, status(429), status(429));
  await assert.rejects(post('', ['INCR', 'n'], { exactlyOnce: true }), { mayHaveRun: true });
  gateway.script(
    refuseSome(() => true, READONLY),
    loseReply,
  );
  await assert.rejects(post('/pipeline', commands('INCR a', 'INCR b')), { mayHaveRun: true });
});

onBothTransports("a script's own BUSY is not taken for the server's", async ({ redis }) => {
  const script = "redis.call('INCR', KEYS[1]) return redis.error_reply('BUSY the job is running')";
  const client = lib.createClient();
  const count = (key) => ['EVAL', script, 1, key];
  const calls = [
    await rejectionOf(client.command(count('alone'))),
    await rejectionOf(client.pipeline([count('listed')])),
    ...(await Promise.all(['a', 'b'].map((key) => rejectionOf(client.command(count(key)))))),
  ];
  assert.ok(calls.every(({ mayHaveRun }) => mayHaveRun));
  assert.deepEqual(await redis.run('MGET', 'alone', 'listed', 'a', 'b'), ['1', '1', '1', '1']);
});

onBothTransports(
  'withLock knows its own SET that lands between two polls',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'seed-lock:d', 'other');
    const held = late(status(504));
    const thenItLands = async ({ run, send }) => {
      const reply = await run();
      await redis.run('DEL', 'seed-lock:d');
      await held.land();
      send(...reply);
    };
    gateway.script(held, pass, thenItLands);
    const outcome = await lib.withLock('d', () => 7, { waitMs: 2000 });
    assert.deepEqual([outcome, await redis.run('DBSIZE')], [{ acquired: true, value: 7 }, 0]);
  },
);

for (const lines of [
  ['EXPIRE k 60', 'HSET k f v'],
  ['ZADD k XX 1 m', 'ZADD k NX 2 m'],
]) {
  onBothTransports(
    `without the guard, ${lines.join(' and then ')} is not repeated`,
    async ({ redis, gateway, transport }) => {
      const client = lib.createClient({ transport, exactlyOnce: false });
      const contents = () => Promise.all([redis.runExactly(['DUMP', 'k']), redis.run('TTL', 'k')]);
      await client.pipeline(commands(...lines));
      const afterOneRun = await contents();

      await redis.run('FLUSHALL');
      gateway.script(loseReply);
      await assert.rejects(client.pipeline(commands(...lines)), { mayHaveRun: true });
      assert.deepEqual(await contents(), afterOneRun);

      await redis.run('FLUSHALL');
      gateway.script(loseReply);
      await Promise.all(commands(...lines).map((command) => client.command(command)));
      assert.deepEqual(await contents(), afterOneRun);
    },
  );
}

onBothTransports(
  'the requester says that a refused counter may have run',
  async ({ gateway, transport }) => {
    const { requester } = lib.createClient({ transport, exactlyOnce: 'auto' });
    for (const enableAutoPipelining of [false, true]) {
      gateway.script(loseReply, refuse(READONLY), refuse(READONLY));
      const sdk = new Redis(requester);
      await assert.rejects((enableAutoPipelining ? sdk.autoPipeline() : sdk).incr('n'), {
        mayHaveRun: true,
      });
    }
  },
);

onBothTransports("a script's own error is not taken for a limit", async ({ transport }) => {
  const script = "redis.call('INCR', 'n') return redis.error_reply('ERR max attempts reached')";
  const client = lib.createClient({ transport, exactlyOnce: false });
  await assert.rejects(client.command(['EVAL', script, 0]), { mayHaveRun: true });
});

onBothTransports('a JSON.SET is retried', async ({ gateway }) => {
  gateway.script(status(503), status(200, { result: 'OK' }));
  assert.deepEqual(await commandOn(gateway)('JSON.SET doc $ {}'), { result: 'OK' });
});
