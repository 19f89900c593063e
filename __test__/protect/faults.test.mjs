// With a fault, a protected program is never worse off. This whole process is protected.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from '@upstash/redis';
import axios from 'axios';
import got from 'got';
import { configure, createClient, protectRequests } from 'seed-redis-native';
import { Agent } from 'undici';
import { gate, late, loseReply, pass, reset, stall, status, tearBody } from '../support/faults.mjs';
import { TOKEN } from '../support/gateway.mjs';
import { isGuarded, range, serverTest } from '../support/harness.mjs';

protectRequests();

const headers = { Authorization: `Bearer ${TOKEN}` };
const post = (words) => ({ method: 'POST', headers, body: JSON.stringify(words) });
/** Each gives the status, or `'failed'`. */
const SENDERS = {
  fetch: ({ url }, line) =>
    fetch(url, post(line.split(' '))).then(
      ({ status: code }) => code,
      () => 'failed',
    ),
  'http.request': ({ url }, line) =>
    once(http.request(url, post()).end(JSON.stringify(line.split(' '))), 'response').then(
      ([response]) => response.resume().statusCode,
      () => 'failed',
    ),
};

/** Sends `first`, which meets `fault`, and sends `second` while `first` waits for its retry. */
async function overtake(gateway, send, [first, second], fault) {
  delete process.env.WM_SEED_RETRY_DELAY_MS;
  const retrying = new Promise((warn) =>
    configure({ baseDelayMs: 600, logger: { ...console, warn } }),
  );
  gateway.script(fault);
  const earlier = send(gateway, first);
  await retrying;
  assert.equal(await send(gateway, second), 200);
  return earlier;
}

for (const [name, send] of Object.entries(SENDERS)) {
  for (const profile of ['upstash', 'proxy']) {
    serverTest(
      `a retry does not undo a later write (${name}, ${profile})`,
      async ({ redis, gateway }) => {
        await send(gateway, 'SET e old');
        for (const [writes, read, expected] of [
          [['SET job processing', 'SET job done'], ['GET', 'job'], 'done'],
          [['RPUSH q a', 'DEL q'], ['EXISTS', 'q'], 0],
          [['INCRBY n 5', 'SET n 1'], ['GET', 'n'], '1'],
          [['EXPIRE e 60', 'SET e new'], ['TTL', 'e'], -1],
        ]) {
          assert.equal(await overtake(gateway, send, writes, status(429)), 429, writes[0]);
          assert.equal(await redis.run(...read), expected, writes[0]);
        }
      },
      { profile },
    );
  }

  serverTest(
    `an overtaken write learns from its record what happened (${name})`,
    async ({ redis, gateway }) => {
      assert.equal(await overtake(gateway, send, ['SET a 1', 'SET a 2'], loseReply), 200);
      assert.equal(await overtake(gateway, send, ['SET b 1', 'SET b 2'], status(503)), 503);
      const slow = late(reset);
      assert.equal(await overtake(gateway, send, ['SET c 1', 'SET c 2'], slow), 'failed');
      await slow.land();
      assert.deepEqual(await redis.run('MGET', 'a', 'b', 'c'), ['2', '2', '2']);
    },
  );

  serverTest(
    `a write is retried after a later one that only adds too (${name})`,
    async ({ redis, gateway }) => {
      assert.equal(await overtake(gateway, send, ['RPUSH q a', 'RPUSH q b'], status(503)), 200);
      assert.equal(await overtake(gateway, send, ['INCR n', 'INCRBY n 2'], status(503)), 200);
      assert.equal(await overtake(gateway, send, ['SET k 1', 'SET other 2'], status(503)), 200);
      assert.deepEqual(await redis.run('LRANGE', 'q', 0, -1), ['b', 'a']);
      assert.deepEqual(await redis.run('MGET', 'n', 'k'), ['3', '1']);
    },
  );

  serverTest(
    `a hedge does not undo a later write, which waits for nothing (${name})`,
    async ({ redis, gateway }) => {
      const held = gate(status(503));
      configure({ hedgeAfterMs: 400 });
      gateway.script(held);
      const earlier = send(gateway, 'SET job processing');
      await held.arrived;
      assert.equal(await send(gateway, 'SET job done'), 200);
      await sleep(800);
      held.release();
      await earlier;
      assert.equal(await redis.run('GET', 'job'), 'done');
    },
  );

  serverTest(
    `an outage costs one round of retries, until it ends (${name})`,
    async ({ gateway }) => {
      gateway.otherwise = () => status(503);
      for (const at of range(6)) assert.equal(await send(gateway, `SET k ${at}`), 503);
      assert.equal(gateway.requests.length, 3 + 5);
      gateway.otherwise = () => pass;
      assert.equal(await send(gateway, 'GET k'), 200);
      gateway.script(status(503));
      assert.equal(await send(gateway, 'GET k'), 200);
    },
  );

  serverTest(
    `a logged retry names the command and its key (${name})`,
    async ({ gateway, logs }) => {
      gateway.script(status(503));
      await send(gateway, 'SET job:1 s3cret');
      assert.match(logs.join(), /Retry 1\/2 in \d+ms: SET job:1: /);
      assert.doesNotMatch(logs.join(), /s3cret/);
    },
  );
}

serverTest(
  "a client's write also keeps an earlier forwarded one from its retry",
  async ({ redis, gateway }) => {
    const send = (_, line) =>
      line === 'later'
        ? createClient()
            .set('job', 'done')
            .then(() => 200)
        : SENDERS.fetch(gateway, line);
    assert.equal(await overtake(gateway, send, ['SET job processing', 'later'], status(503)), 503);
    assert.match(await redis.run('GET', 'job'), /done/);
  },
);

serverTest('each library and way to connect runs an INCR once', async ({ redis, gateway }) => {
  const [{ url }, json] = [gateway, ['INCR', 'n']];
  const senders = [
    () => got.post(url, { headers, json }).json(),
    async () => (await axios.post(url, json, { headers, proxy: false })).data,
    async () => (await fetch(url, { ...post(json), dispatcher: new Agent() })).json(),
  ];
  let count = 0;
  for (const send of senders) {
    for (const fault of [loseReply, tearBody, status(503), reset, stall]) {
      gateway.script(fault);
      assert.deepEqual(await send(), { result: (count += 1) }, String(send));
    }
  }
  assert.equal(await redis.run('GET', 'n'), '15');
});

serverTest("the SDK's own retry does not run a write twice", async ({ redis, gateway }) => {
  const sdk = new Redis({ url: gateway.url, token: TOKEN });
  gateway.script(loseReply, loseReply, loseReply);
  assert.deepEqual([await sdk.incr('n'), await redis.run('GET', 'n')], [1, '1']);
});

serverTest('equal bytes in a new init object are a new write', async ({ redis, gateway }) => {
  gateway.script(loseReply, loseReply, loseReply);
  await assert.rejects(fetch(gateway.url, post(['INCR', 'n'])), { mayHaveRun: true });
  await fetch(gateway.url, post(['INCR', 'n']));
  assert.equal(await redis.run('GET', 'n'), '2');
});

serverTest(
  'a reply that stays cut short fails as it does alone, when it is read',
  async ({ gateway }) => {
    gateway.otherwise = () => tearBody;
    const response = await fetch(`${gateway.url}/get/k`, { headers });
    await assert.rejects(response.text(), { message: 'terminated' });
    const [reply] = await once(http.get(`${gateway.url}/get/k`, { headers }), 'response');
    await assert.rejects(text(reply), { code: 'ECONNRESET' });
  },
);

serverTest(
  'a request that waits for its retry holds no socket, and can be destroyed',
  async ({ gateway }) => {
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    const ask = () => http.get(`${gateway.url}/ping`, { headers, agent });
    delete process.env.WM_SEED_RETRY_DELAY_MS;
    configure({ baseDelayMs: 50_000 });
    gateway.script(status(503));
    const [waiting, next] = [ask(), ask()];
    assert.equal((await once(next, 'response'))[0].resume().statusCode, 200);
    await assert.rejects(once(waiting.destroy(), 'response'), { code: 'ECONNRESET' });
  },
);

serverTest(
  'a pipeline that is too large for one script is not sent as one',
  async ({ gateway }) => {
    const sets = range(24, (at) => ['SET', `k${at}`, 'x'.repeat(500_000)]);
    const response = await fetch(`${gateway.url}/pipeline`, post(sets));
    assert.deepEqual(
      await response.json(),
      range(24, () => ({ result: 'OK' })),
    );
    assert.deepEqual(gateway.requests.map(isGuarded), [false]);
  },
  { profile: 'unlimited' },
);
