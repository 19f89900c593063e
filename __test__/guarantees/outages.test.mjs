// Many calls in an outage, and slow links. How long they take is tested in src/client/tests.rs.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import * as lib from 'seed-redis-native';
import { createAuthority } from '../../scripts/certificates.mjs';
import { delay, stall, throttle } from '../support/faults.mjs';
import { onBothTransports, outputOf, range, rejectionOf, serverTest } from '../support/harness.mjs';
import { startSlowLink } from '../support/link.mjs';

const write = (key, options) => lib.writeExtraKey(key, 1, 60, null, options);

serverTest('calls queued for a silent server time out without being sent', async ({ gateway }) => {
  gateway.otherwise = () => stall;
  lib.configure({ timeoutMs: 400, logger: false });
  for (const [count, keyOf, most] of [
    [5000, String, 7500],
    [30, () => 'one key', 60],
  ]) {
    const calls = [
      ...range(count, (at) => write(keyOf(at))),
      lib.readSeedSnapshot('k', { strict: true }),
    ];
    for (const error of await Promise.all(calls.map(rejectionOf))) {
      assert.deepEqual([error.name, error.attempts], ['TimeoutError', 3]);
    }
    // Sent one after another, they would be three requests each.
    const keys = new Set(range(count, keyOf));
    const sent = gateway.requests.filter(({ commands: [[, key]] }) => keys.has(key)).length;
    assert.ok(sent < most, `${sent} requests`);
  }
});

onBothTransports('a slow server fails no queued call', async ({ redis, gateway }) => {
  gateway.otherwise = () => delay(100);
  lib.configure({ timeoutMs: 2000, retries: 0 });
  await Promise.all(range(30, (at) => lib.writeExtraKey('k', at, 60)));
  assert.equal(await redis.run('GET', 'k'), '29');
});

onBothTransports('a 429 pauses the database, but not past a deadline', async ({ gateway }) => {
  delete process.env.WM_SEED_RETRY_DELAY_MS;
  const waits = new AbortController();
  const paused = new Promise((warn) => lib.configure({ logger: { log() {}, warn, error() {} } }));
  gateway.script(throttle('60'));
  const first = rejectionOf(write('first', { signal: waits.signal }));
  await paused;
  const others = range(300, (at) => write(`k${at}`, { retries: 0, timeoutMs: 30_000 }));
  await assert.rejects(write('hurried', { deadlineMs: 200 }), {
    name: 'TimeoutError',
    attempts: 0,
  });
  assert.equal(gateway.requests.length, 1);
  waits.abort();
  await Promise.all([first, ...others]);
});

serverTest('quick calls save up no more than ten hedges', async ({ gateway }) => {
  lib.configure({ hedgeAfterMs: 1e6 });
  for (let round = 0; round < 31; round += 1)
    await Promise.all(range(100, () => lib.readCanonicalValue('k')));
  // One at a time, so that the database's recent latency is low.
  for (let call = 0; call < 140; call += 1) await lib.readCanonicalValue('k');
  gateway.otherwise = () => delay(60);
  await Promise.all(range(60, () => lib.readCanonicalValue('k', { hedgeAfterMs: 10 })));
  const hedges = gateway.requests.length - 3300;
  assert.ok(hedges >= 10 && hedges <= 40, `${hedges} hedges`);
});

onBothTransports(
  'on a slow link, hedging adds no copy of a large write or read',
  async ({ t, gateway }) => {
    const link = await startSlowLink(gateway, 1e6);
    t.after(link.stop);
    lib.configure({
      url: link.url,
      token: link.token,
      exactlyOnce: 'auto',
      hedgeAfterMs: 500,
      retries: 0,
    });
    const value = 'x'.repeat(1e6);
    await lib.writeExtraKey('k', value, 60);
    assert.ok((await lib.readCanonicalValue('k')) === value);
    assert.equal(gateway.requests.length, 2);
  },
);

serverTest(
  'a batch passes on a link that is too slow for its first requests',
  async ({ t, redis, gateway, logs }) => {
    const link = await startSlowLink(gateway, 1.5e6);
    t.after(link.stop);
    const entries = range(40, (at) => ({ key: `k${at}`, data: 'x'.repeat(99_000), ttl: 60 }));
    await lib.writeExtraKeys(entries, { url: link.url, token: link.token, timeoutMs: 2000 });
    assert.equal(await redis.run('DBSIZE'), 40);
    assert.match(logs[0], /Retry 1\/2.*timeout/);
  },
);

const authority = createAuthority();
serverTest(
  'databases whose handshakes stall do not starve another',
  async ({ t, gateway }) => {
    const silent = range(2, () =>
      net.createServer((socket) => socket.on('error', () => {}).resume()),
    );
    await Promise.all(silent.map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
    t.after(() => silent.forEach((server) => server.close()));
    const stdout = await outputOf(
      `
    import { setTimeout as sleep } from 'node:timers/promises';
    import { writeExtraKey } from 'seed-redis-native';
    for (const port of [${silent.map((server) => server.address().port)}]) {
      const options = { url: 'https://127.0.0.1:' + port, token: 't', timeoutMs: 1e6 };
      for (let at = 0; at < 128; at += 1) writeExtraKey('k' + at, 1, 60, null, options);
    }
    await sleep(500);
    await writeExtraKey('k', 1, 60, null, { retries: 0, timeoutMs: 5000 });
    process.exit();`,
      { NODE_EXTRA_CA_CERTS: authority.file },
    );
    assert.deepEqual([stdout, gateway.requests.length], ['  Extra key k: written\n', 1]);
  },
  { tls: authority.issue() },
);
