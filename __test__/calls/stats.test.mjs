import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as lib from 'seed-redis-native';
import { loseReply, stall, status, throttle } from '../support/faults.mjs';
import { commands, onBothTransports, range, rejectionOf, serverTest } from '../support/harness.mjs';
import { commandsRun } from '../support/redis.mjs';

const sum = (list, name) => list.reduce((total, each) => total + each[name], 0);
const since = (before) =>
  Object.fromEntries(Object.entries(lib.stats()).map(([name, now]) => [name, now - before[name]]));

for (const exactlyOnce of [false, 'auto', true]) {
  for (const profile of ['upstash', 'redis']) {
    onBothTransports(
      `billedCommands is what Redis ran, with exactlyOnce: ${exactlyOnce} on ${profile}`,
      async ({ t, redis, gateway, transport }) => {
        lib.configure({ exactlyOnce });
        const client = lib.createClient({ exactlyOnce, transport, logger: false });
        const [before, attempts] = [lib.stats(), []];
        const listener = (attempt) => attempts.push(attempt);
        subscribe('seed-redis:attempt', listener);
        t.after(() => unsubscribe('seed-redis:attempt', listener));
        await redis.run('CONFIG', 'RESETSTAT');

        await lib.acquireLockSafely('d', 'run', 60_000);
        gateway.script(throttle('1'));
        await lib.atomicPublish('data:v1', [1], null, 60);
        gateway.script(loseReply);
        await lib.writeExtraKeyWithMeta('extra:v1', [1], 60, 1);
        await lib.extendExistingTtl(['data:v1', 'none'], 90, { neverShorten: true });
        await lib.redisPipeline(commands('INCR n', 'LPUSH q 1', 'GET n'), { atomic: true });
        await lib.releaseLock('d', 'other');
        await lib.releaseLock('d', 'run');
        const headers = { Authorization: `Bearer ${gateway.token}` };
        await lib.wrapFetch(fetch)(`${gateway.url}/incr/n`, { headers });
        await client.withLock('job', (lock) =>
          client.setMany(
            range(1500, (at) => ({ key: `k${at}`, value: at, ttl: 60 })),
            { lock },
          ),
        );
        await Promise.all([client.getMany(['k1', 'k2']), client.command(['INCR', 'n'])]);
        await rejectionOf(client.command(['INCR', 'q']));
        await client.deleteMany(client.scan({ match: 'k*' }));

        const both = [since(before), client.stats()];
        assert.equal(sum(both, 'billedCommands'), await commandsRun(redis));
        assert.equal(sum(both, 'requests'), gateway.requests.length);
        assert.equal(sum(both, 'requestBytes'), sum(gateway.requests, 'bytes'));
        for (const name of ['billedCommands', 'responseBytes']) {
          assert.equal(sum(attempts, name), sum(both, name));
        }
      },
      { profile },
    );
  }
}

serverTest('retries, hedges and failures count requests', async ({ gateway }) => {
  const client = lib.createClient({ hedgeAfterMs: 200 });
  assert.deepEqual(new Set(Object.values(client.stats())), new Set([0]));
  gateway.script(status(503, 'down'), stall);
  await client.get('k');
  assert.deepEqual(client.stats(), {
    requests: 3,
    retries: 1,
    hedges: 1,
    failures: 1,
    billedCommands: 3,
    requestBytes: 3 * '["GET","k"]'.length,
    responseBytes: 'down{"result":null}'.length,
  });
});

serverTest('clients that share a request share its cost', async ({ gateway }) => {
  const [a, b] = [lib.createClient(), lib.createClient()];
  await Promise.all([a.get('1'), b.get('2'), a.get('3'), a.get('4')]);
  const both = [a.stats(), b.stats()];
  assert.deepEqual(
    both.map(({ requests, billedCommands }) => [requests, billedCommands]),
    [
      [1, 3],
      [1, 1],
    ],
  );
  assert.equal(sum(both, 'requestBytes'), gateway.requests[0].bytes);
});
