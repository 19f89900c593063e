// A write leaves the guard only on evidence, and then first cancels the requests before it.
import assert from 'node:assert/strict';
import { createClient } from 'seed-redis-native';
import { late, loseReply, pass, refuse, status } from '../support/faults.mjs';
import { isGuarded, namesSent, range, rejectionOf, serverTest } from '../support/harness.mjs';
import { fill } from '../support/restrictions.mjs';

const OUT_OF_MEMORY = refuse('ERR Error running script: out of memory');
const SET_BITS = ['BITFIELD', 'k', 'SET', 'u8', 0, 'n'.charCodeAt(0)];

/** Gives the request of `set('k', 'old')`, which has not reached Redis. */
async function abandonWrite(client, gateway, first = status(504)) {
  const held = late(first ?? undefined);
  gateway.script(held);
  await rejectionOf(client.set('k', 'old', { retries: 0, timeoutMs: first ? 60_000 : 300 }));
  return held;
}

for (const isFirstWrite of [true, false]) {
  for (const [name, fault] of Object.entries({
    'bare 500s': status(500),
    '500s with words': refuse('Internal error', 500),
    '404s': status(404),
    'bare 403s': status(403),
  })) {
    serverTest(
      `${name} send no write past a late one (the late one is the first: ${isFirstWrite})`,
      async ({ redis, gateway }) => {
        const client = createClient({ logger: false });
        if (!isFirstWrite) await client.set('other', 1);
        await abandonWrite(client, gateway);
        gateway.otherwise = (request) => (isGuarded(request) ? fault : pass);
        await rejectionOf(client.set('k', 'new'));
        assert.equal(await redis.run('GET', 'k'), null);
      },
    );
  }
}

serverTest(
  'where scripts always get a 500, only a key with a late write is held back',
  async ({ redis, gateway }) => {
    const client = createClient({ logger: false });
    gateway.otherwise = (request) => (isGuarded(request) ? status(500) : pass);
    for (const value of [1, 2]) await client.set('k', value);
    await abandonWrite(client, gateway);
    gateway.script(status(504));
    await client.set('other', 3);
    await rejectionOf(client.set('k', 4));
    assert.deepEqual(await redis.run('MGET', 'k', 'other'), ['2', '3']);
  },
);

serverTest(
  'a 500 takes the guard from no client of a server that has run it',
  async ({ gateway }) => {
    await createClient().set('k', 1);
    gateway.otherwise = ({ commands: [[name]] }) => (name === 'SET' ? pass : status(500));
    await assert.rejects(createClient({ prefix: 'app:' }).set('k', 2), { httpStatus: 500 });
    assert.equal(gateway.requests.length, 4);
  },
);

serverTest('a script that fails affects only the calls in its request', async ({ gateway }) => {
  const client = createClient();
  for (const value of [1, 2]) await client.set('k', value);
  gateway.script(OUT_OF_MEMORY, OUT_OF_MEMORY);
  await assert.rejects(client.command(['INCR', 'n']), { mayHaveRun: true });
  gateway.script(loseReply);
  assert.deepEqual(await client.command(['INCR', 'n']), { result: 1 });
  assert.ok(gateway.requests.every(isGuarded));
});

serverTest('joined calls outlast a script that fails once', async ({ gateway }) => {
  const client = createClient({ retries: 0 });
  await client.set('k', 1);
  const count = () => Promise.all(range(3, (at) => client.command(['INCR', `n${at}`])));
  gateway.script(OUT_OF_MEMORY);
  assert.deepEqual(
    await count(),
    range(3, () => ({ result: 1 })),
  );
  gateway.script(async (exchange) => (await exchange.run(), OUT_OF_MEMORY(exchange)));
  assert.deepEqual(
    await count(),
    range(3, () => ({ result: 2 })),
  );
});

for (const [name, write, options] of [
  ['a command that no script can run', (client) => client.command(SET_BITS)],
  [
    'a request that is too large for the guard',
    (client) => client.command(['SET', 'k', 'n'.padEnd(49_950)]),
    { maxBytes: 50_000, profile: 'upstash' },
  ],
  [
    'a write whose script keeps failing',
    (client, gateway) => (
      gateway.script(OUT_OF_MEMORY, OUT_OF_MEMORY),
      client.command(['SET', 'k', 'n'])
    ),
  ],
]) {
  serverTest(
    `${name} first cancels a late write`,
    async ({ redis, gateway }) => {
      const client = createClient({ logger: false });
      for (const value of [1, 2]) await client.set('other', value);
      const held = await abandonWrite(client, gateway);
      await write(client, gateway);
      await held.land();
      assert.equal(await redis.run('GETRANGE', 'k', 0, 0), 'n');
    },
    options,
  );
}

serverTest(
  'a late first write is cancelled once, and then costs nothing',
  async ({ redis, gateway }) => {
    const client = createClient();
    const held = await abandonWrite(client, gateway, null);
    for (let count = 0; count < 2; count += 1) await client.command(SET_BITS);
    await held.land();
    assert.deepEqual(
      [await redis.run('GET', 'k'), namesSent(gateway)],
      ['n', ['EVAL', 'EVAL', 'BITFIELD', 'BITFIELD']],
    );
  },
);

serverTest(
  'a write that waits for its key cancels what it waited for',
  async ({ redis, gateway }) => {
    const [client, held] = [createClient(), late(status(504))];
    gateway.script(held);
    await Promise.all([
      rejectionOf(client.set('k', 'old', { retries: 0 })),
      client.command(SET_BITS),
    ]);
    await held.land();
    assert.equal(await redis.run('GET', 'k'), 'n');
  },
);

serverTest('a failed cancellation is a failed attempt of the write', async ({ redis, gateway }) => {
  const client = createClient();
  await abandonWrite(client, gateway);
  gateway.script(status(503));
  const error = await rejectionOf(client.command(SET_BITS, { retries: 0 }));
  assert.deepEqual(
    [error.httpStatus, error.mayHaveRun, await redis.run('GET', 'k')],
    [503, undefined, null],
  );
  gateway.script(status(503));
  assert.deepEqual(await client.command(SET_BITS), { result: [0] });
});

serverTest(
  'a full server takes a delete after a late write, with a warning',
  async ({ redis, gateway }) => {
    const lines = [];
    const keep = (line) => lines.push(line);
    const client = createClient({ logger: { log: keep, warn: keep, error: keep } });
    await client.set('k', 1);
    await redis.run('RPUSH', 'q', 'item');
    await abandonWrite(client, gateway);
    await fill(redis);
    assert.deepEqual(await client.command(['BLPOP', 'q', 1]), { result: ['q', 'item'] });
    assert.equal(await client.deleteMany(['k']), 1);
    assert.match(lines.join(), /off while the server will not store its records.*off for BLPOP/);
  },
);
