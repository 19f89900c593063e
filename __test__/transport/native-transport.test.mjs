import assert from 'node:assert/strict';
import { constants } from 'node:crypto';
import { createRequire } from 'node:module';
import { networkInterfaces } from 'node:os';
import { configure, redisCommand, writeExtraKey } from 'seed-redis-native';
import { createAuthority } from '../../scripts/certificates.mjs';
import { stall, status } from '../support/faults.mjs';
import { onBothTransports, runScript, serverTest, startScript } from '../support/harness.mjs';

const authority = createAuthority();
const WRITE = `
  import { configure, writeExtraKey } from 'seed-redis-native';
  configure({ retries: 0 });
  await writeExtraKey('k', 1, 60).catch((error) => console.log(error.message, error.cause.code));`;
const WRITTEN = '  Extra key k: written\n';

serverTest(
  'a certificate from NODE_EXTRA_CA_CERTS is trusted, with no system store',
  async ({ redis }) => {
    const noStore = { SSL_CERT_FILE: '/nonexistent', SSL_CERT_DIR: '/nonexistent' };
    const { stdout } = await runScript(WRITE, { ...noStore, NODE_EXTRA_CA_CERTS: authority.file });
    assert.equal(stdout, WRITTEN);
    assert.equal(await redis.run('GET', 'k'), '1');
  },
  { tls: authority.issue() },
);

for (const ecdhCurve of ['X25519', 'P-256', 'P-384']) {
  serverTest(
    `a server that has only ${ecdhCurve} is reached`,
    async () => {
      const { stdout } = await runScript(WRITE, { NODE_EXTRA_CA_CERTS: authority.file });
      assert.equal(stdout, WRITTEN);
    },
    { tls: { ...authority.issue(), ecdhCurve } },
  );
}

serverTest(
  "an untrusted certificate is refused, even if the system's store has it",
  async ({ gateway }) => {
    const { stdout } = await runScript(WRITE, {
      SSL_CERT_FILE: authority.file,
      NODE_EXTRA_CA_CERTS: '',
    });
    assert.equal(stdout, 'fetch failed UNABLE_TO_VERIFY_LEAF_SIGNATURE\n');
    assert.deepEqual(gateway.requests, []);
  },
  { tls: authority.issue() },
);

serverTest(
  "another host's certificate is refused",
  async ({ gateway }) => {
    const { stdout } = await runScript(WRITE, { NODE_EXTRA_CA_CERTS: authority.file });
    assert.equal(stdout, 'fetch failed ERR_TLS_CERT_ALTNAME_INVALID\n');
    assert.deepEqual(gateway.requests, []);
  },
  { tls: authority.issue('DNS:other.example') },
);

serverTest('an unreadable NODE_EXTRA_CA_CERTS gives a warning, and the run goes on', async () => {
  for (const file of ['/nonexistent.pem', 'package.json', 'src']) {
    const { stdout, stderr } = await runScript(WRITE, { NODE_EXTRA_CA_CERTS: file });
    assert.equal(stdout, WRITTEN);
    assert.ok(stderr.includes(`WARNING: ignoring NODE_EXTRA_CA_CERTS (${file})`), stderr);
  }
});

serverTest('proxy variables are ignored', async ({ gateway }) => {
  const proxies = { HTTP_PROXY: gateway.url, http_proxy: gateway.url, ALL_PROXY: gateway.url };
  await runScript(WRITE, { ...proxies, NO_PROXY: '', no_proxy: '' });
  // A request to a proxy has the whole URL as its path.
  assert.deepEqual(
    gateway.requests.map(({ path }) => path),
    ['/'],
  );
});

serverTest('requests share a connection, but never one that stalled', async ({ gateway }) => {
  for (let count = 0; count < 5; count += 1) await writeExtraKey('k', count, 60);
  assert.equal(gateway.connections, 1);
  gateway.script(stall);
  await writeExtraKey('k', 1, 60, null, { timeoutMs: 400 });
  assert.notEqual(gateway.requests[5].port, gateway.requests[6].port);
});

serverTest('the user agent names the package and its version', async ({ gateway }) => {
  await writeExtraKey('k', 1, 60);
  const { version } = createRequire(import.meta.url)('../../package.json');
  assert.equal(gateway.requests[0].headers['user-agent'], `seed-redis-native/${version}`);
});

onBothTransports('a redirect is a failure, and is not followed', async ({ gateway }) => {
  configure({ retries: 0 });
  gateway.script(status(307, '', { Location: '/pipeline' }));
  await assert.rejects(writeExtraKey('k', 1, 60), { httpStatus: 307 });
  assert.equal(gateway.requests.length, 1);
});

serverTest('a name is looked up, and reached over IPv4', async ({ gateway }) => {
  assert.deepEqual(
    await redisCommand(`http://localhost:${gateway.port}`, gateway.token, ['PING']),
    { result: 'PONG' },
  );
});

if (
  Object.values(networkInterfaces())
    .flat()
    .some(({ address }) => address === '::1')
) {
  serverTest(
    'IPv6 works',
    async ({ gateway }) => {
      assert.deepEqual(await redisCommand(gateway.url, gateway.token, ['PING']), {
        result: 'PONG',
      });
    },
    { host: '::1' },
  );
}

serverTest('a request goes out while the main thread is busy', async ({ gateway }) => {
  const blocked = `
    import { writeExtraKey } from 'seed-redis-native';
    writeExtraKey('k', 1, 60);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`;
  const { child, result } = startScript(blocked);
  gateway.script(() => child.kill('SIGKILL'));
  await result;
  assert.equal(gateway.requests.length, 1);
});

serverTest('connections are bounded, however many calls there are', async ({ redis, gateway }) => {
  await Promise.all(Array.from({ length: 3000 }, (_, at) => writeExtraKey(`k${at}`, at, 60)));
  assert.equal(await redis.run('DBSIZE'), 3000);
  assert.ok(gateway.connections <= 256, `${gateway.connections} connections`);
});

let handshakes = 0;
const admitOnly32 = {
  SNICallback: (_name, proceed) => (handshakes += 1) <= 32 && proceed(null),
  // A resumed session would get past that callback.
  secureOptions: constants.SSL_OP_NO_TICKET,
};
serverTest(
  'connections are bounded while most handshakes stall',
  async ({ redis, gateway }) => {
    const burst = `
      import { configure, writeExtraKey } from 'seed-redis-native';
      configure({ logger: false });
      await Promise.all(Array.from({ length: 2000 }, (_, at) => writeExtraKey('k' + at, at, 60)));`;
    await runScript(burst, {
      UPSTASH_REDIS_REST_URL: `https://localhost:${gateway.port}`,
      NODE_EXTRA_CA_CERTS: authority.file,
    });
    assert.equal((await redis.run('KEYS', 'k*')).length, 2000);
    assert.ok(gateway.mostOpen <= 32 + 256, `${gateway.mostOpen} connections at once`);
  },
  { tls: { ...authority.issue(), ...admitOnly32 } },
);
