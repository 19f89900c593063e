// The default, exactlyOnce: 'auto', guards every write and gives each a record.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { late, loseReply, stall, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  isGuarded,
  namesSent,
  onBothTransports,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';
import { commandsRun } from '../support/redis.mjs';

const autoTest = (name, body) =>
  onBothTransports(name, (context) => (lib.configure({ exactlyOnce: 'auto' }), body(context)));

const PLAIN = [
  (key) => lib.writeExtraKey(key, 1, 60),
  (key) => lib.writeExtraKeys([{ key, data: 1, ttl: 60 }]),
  (key) => lib.atomicPublish(key, 1, null, 60, { staging: false }),
  (key) => lib.extendExistingTtl(key),
  (key) => lib.redisPipeline(commands(`SET ${key} 1`, `EXPIRE ${key} 60`, `GET ${key}`)),
  (key) => lib.releaseLock(key, 'run'),
];

autoTest('plain writes are guarded, retried and hedged', async ({ gateway }) => {
  for (const [fault, settings] of [
    [loseReply, {}],
    [stall, { hedgeAfterMs: 30, retries: 0 }],
  ]) {
    lib.configure(settings);
    for (const [at, call] of PLAIN.entries()) {
      gateway.requests.length = 0;
      gateway.script(fault);
      await call(`k${at}`);
      assert.deepEqual(gateway.requests.map(isGuarded), [true, true], String(call));
    }
  }
});

autoTest(
  'every other write is guarded, and so is what shares its request',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'old', 1);
    const send = (line) => commandOn(gateway)(line, { autoPipeline: true });
    for (const [call, expected] of [
      [() => send('INCR n'), { result: 1 }],
      [() => send('DEL old'), { result: 1 }],
      [() => send('SET once 1 NX'), { result: 'OK' }],
      [() => send('EXPIRE once 60 NX'), { result: 1 }],
      [() => Promise.all(['SET k 1', 'INCR n'].map(send)), [{ result: 'OK' }, { result: 2 }]],
      [() => lib.redisPipeline(commands('GET k', 'SET k 2')), [{ result: '1' }, { result: 'OK' }]],
    ]) {
      gateway.requests.length = 0;
      gateway.script(loseReply);
      assert.deepEqual(await call(), expected);
      assert.ok(gateway.requests.length > 1 && gateway.requests.every(isGuarded), String(call));
    }
  },
);

autoTest('a plain write cancels a request that was abandoned', async ({ redis, gateway }) => {
  const givenUp = late(status(504));
  gateway.script(givenUp);
  await rejectionOf(commandOn(gateway)('APPEND k old', { retries: 0 }));
  await commandOn(gateway)('SET k new');
  await commandOn(gateway)('SET other 1');
  await givenUp.land();
  assert.deepEqual(
    [await redis.run('GET', 'k'), namesSent(gateway)],
    ['new', ['EVAL', 'EVAL', 'EVALSHA']],
  );
});

autoTest('a late SET does not replace a newer one', async ({ redis, gateway }) => {
  const givenUp = late(status(504));
  gateway.script(givenUp);
  await lib.writeExtraKey('k', 'old', 60);
  await lib.writeExtraKey('k', 'new', 60);
  await givenUp.land();
  assert.equal(await redis.run('GET', 'k'), '"new"');
});

autoTest(
  'a lone SET costs four commands, and any other lone write five',
  async ({ redis, gateway }) => {
    const send = (line, options) => commandOn(gateway)(line, options);
    const joined = (...lines) =>
      Promise.all(lines.map((line) => send(line, { autoPipeline: true })));
    const billFor = async (call) => {
      await redis.run('CONFIG', 'RESETSTAT');
      await call();
      return commandsRun(redis);
    };
    for (const [call, billed] of [
      [() => send('SET k 1'), 4],
      [() => send('SET k 1 EX 60', { hedgeAfterMs: 60_000 }), 4],
      [() => send('SET k 1', { exactlyOnce: true }), 4],
      [() => send('SET k 1 XX'), 5],
      [() => send('EXPIRE k 60'), 5],
      [() => send('SADD s 1'), 5],
      [() => joined('SET a 1', 'SET b 1'), 6],
      [() => lib.redisPipeline(commands('SET k 1', 'EXPIRE k 60', 'GET k')), 7],
    ]) {
      assert.equal(await billFor(call), billed, String(call));
    }
    await lib.withLock('d', async (lock) =>
      assert.equal(await billFor(() => send('SET k 1', { lock })), 4),
    );

    gateway.script(status(504));
    assert.equal(await billFor(() => send('SET k 1')), 5, 'the retry also stores the list');
    assert.equal(await billFor(() => send('SET k 1')), 4, 'the list is stored once');
  },
);

autoTest(
  'a late request stays cancelled after a flush, once any write has followed',
  async ({ redis, gateway }) => {
    const [first, second] = [late(status(504)), late(status(504))];
    gateway.script(first, second);
    await lib.writeExtraKey('k', 'old', 60);
    await redis.run('FLUSHALL');
    await lib.writeExtraKey('k', 'new', 60);
    await Promise.all([first.land(), second.land()]);
    assert.equal(await redis.run('GET', 'k'), '"new"');
  },
);

autoTest(
  "the retry of a write leaves another process's write alone",
  async ({ redis, gateway }) => {
    const thenAnotherProcess = (line) => async (exchange) => {
      await exchange.run();
      await redis.run(...line.split(' '));
      exchange.response.destroy();
    };
    gateway.script(thenAnotherProcess('SET task done'));
    await lib.createClient().set('task', 'queued');
    assert.equal(await redis.run('GET', 'task'), 'done');
    gateway.script(thenAnotherProcess('PERSIST task'));
    await commandOn(gateway)('EXPIRE task 60');
    assert.equal(await redis.run('TTL', 'task'), -1);
  },
);

for (const isFenced of [false, true]) {
  serverTest(`writes stop at the memory limit (with a lock: ${isFenced})`, async ({ redis }) => {
    await redis.run('CONFIG', 'SET', 'maxmemory', '4mb');
    const client = lib.createClient({ logger: false });
    async function fill(lock) {
      for (let at = 0; at < 200; at += 1) {
        const set = ['SET', `k${at}`, 'x'.repeat(100_000)];
        await client.pipeline([['EXPIRE', 'k0', 60], set], { lock, keepErrors: true });
      }
    }
    await (isFenced ? client.withLock('d', fill) : fill());
    const stored = (await redis.run('KEYS', 'k*')).length;
    assert.ok(stored > 5 && stored < 42, `${stored} keys`);
  });
}
