// What Node's switches and the machine's set-up ask of the native transport.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createAuthority } from '../../scripts/certificates.mjs';
import { outputOf, range, serverTest } from '../support/harness.mjs';
import { startProxy } from '../support/proxy.mjs';

const authority = createAuthority();
const write = (transport = 'native', options = {}) => `
  import { inspect } from 'node:util';
  import { createClient } from 'seed-redis-native';
  await createClient({ transport: '${transport}', retries: 0, ...${JSON.stringify(options)} }).set('k', 1).then(
    () => console.log('written'),
    (error) => console.log(error.cause?.code ?? error.message, process.env.IN_FULL ? inspect(error) : ''),
  );`;
const outcomeOf = async (env, how, source = write()) => (await outputOf(source, env, how)).trim();
const hasFlag = (flag) => process.allowedNodeEnvironmentFlags.has(flag);
const NO_PROXIES = Object.fromEntries(
  ['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [[name], [name.toLowerCase()]]),
);

serverTest(
  "the proxy is used under Node's switch, with NO_PROXY",
  async ({ t, gateway }) => {
    const proxy = await startProxy(t);
    const base = {
      ...NO_PROXIES,
      NODE_EXTRA_CA_CERTS: authority.file,
      HTTPS_PROXY: proxy.urlWith('p%40ss-s3cret'),
    };
    const on = { NODE_USE_ENV_PROXY: '1' };
    for (const [env, flags, isUsed] of [
      [on, [], true],
      [{ ...on, NO_PROXY: 'other.example,127.0.0.1:1' }, [], true],
      [{ ...on, NO_PROXY: `other.example, 127.0.0.1:${gateway.port}` }, [], false],
      [{ ...on, no_proxy: '*' }, [], false],
      [{}, [], false],
      ...(hasFlag('--use-env-proxy')
        ? [
            [{}, ['--use-env-proxy'], true],
            [{ NODE_OPTIONS: '--use-env-proxy' }, [], true],
          ]
        : []),
    ]) {
      for (const transport of hasFlag('--use-env-proxy') ? ['native', 'fetch'] : ['native']) {
        assert.equal(await outcomeOf({ ...base, ...env }, { flags }, write(transport)), 'written');
        assert.deepEqual(
          proxy.targets.splice(0),
          isUsed ? [`127.0.0.1:${gateway.port}`] : [],
          JSON.stringify([env, transport]),
        );
      }
    }
  },
  { tls: authority.issue() },
);

serverTest("a proxy's password is never shown", async ({ t, gateway }) => {
  const proxy = await startProxy(t);
  for (const [scheme, HTTP_PROXY] of [
    ['https', proxy.urlWith('wrong-s3cret')],
    ['http', proxy.urlWith('wrong-s3cret')],
    ['http', 'http://user:s3cret@127.0.0.1:1'],
  ]) {
    const UPSTASH_REDIS_REST_URL = `${scheme}://127.0.0.1:${gateway.port}`;
    const shown = await outcomeOf({
      ...NO_PROXIES,
      NODE_USE_ENV_PROXY: '1',
      IN_FULL: '1',
      HTTP_PROXY,
      UPSTASH_REDIS_REST_URL,
    });
    assert.match(shown, /407|proxy authorization|ECONNREFUSED/);
    assert.doesNotMatch(shown, /s3cret|dXNlcjp3/);
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest(
  "the system's authorities are trusted on request",
  async () => {
    const store = { SSL_CERT_FILE: authority.file, NODE_EXTRA_CA_CERTS: '' };
    assert.equal(await outcomeOf({ ...store, NODE_USE_SYSTEM_CA: '1' }), 'written');
    for (const flag of ['--use-system-ca', '--use-openssl-ca'].filter(hasFlag)) {
      for (const transport of ['native', 'fetch']) {
        assert.equal(await outcomeOf(store, { flags: [flag] }, write(transport)), 'written', flag);
      }
    }
  },
  { tls: authority.issue() },
);

for (const [name, certificate, expected] of [
  ['with its name', authority.selfSigned('own', 'DNS:localhost'), 'written'],
  ['with only a common name', authority.selfSigned('localhost'), 'written'],
  [
    'for another name',
    authority.selfSigned('other', 'DNS:other.example'),
    'ERR_TLS_CERT_ALTNAME_INVALID',
  ],
  [
    'with a long subject',
    createAuthority().selfSigned('localhost', undefined, `/C=CH/L=${'x'.repeat(128)}`),
    'written',
  ],
  [
    'with another common name',
    authority.selfSigned('other.example', undefined, '/O=localhost'),
    'ERR_TLS_CERT_ALTNAME_INVALID',
  ],
]) {
  serverTest(
    `a self-signed certificate ${name} is judged as Node judges it`,
    async ({ gateway }) => {
      const UPSTASH_REDIS_REST_URL = `https://localhost:${gateway.port}`;
      for (const source of [write('native'), write('fetch')]) {
        const outcomeWith = (NODE_EXTRA_CA_CERTS) =>
          outcomeOf({ UPSTASH_REDIS_REST_URL, NODE_EXTRA_CA_CERTS }, {}, source);
        assert.equal(await outcomeWith(certificate.file), expected);
        assert.match(await outcomeWith(authority.file), /SELF_SIGNED|UNABLE_TO_VERIFY/);
      }
    },
    { tls: certificate },
  );
}

/** A listener that never accepts, and whose backlog is full, drops packets. */
async function startBlackHole(t, host, port) {
  const listen = `require('net').createServer().listen({ host: '${host}', port: ${port}, backlog: 1 }, () => {
    require('fs').writeSync(1, 'listening');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000);
    process.exit();
  })`;
  const child = spawn(process.execPath, ['--eval', listen]);
  await once(child.stdout, 'data');
  const fillers = range(2, () => net.connect(port, host).on('error', () => {}));
  await Promise.all(fillers.map((socket) => once(socket, 'connect')));
  t.after(() => [child.kill('SIGKILL'), fillers.map((socket) => socket.destroy())]);
}

serverTest(
  'when the first address drops packets, the second is used',
  async ({ t, gateway }) => {
    await startBlackHole(t, '127.0.0.2', gateway.port);
    const folder = mkdtempSync(join(tmpdir(), 'seed-redis-hosts-'));
    t.after(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, 'hosts'), '127.0.0.2 db.test\n127.0.0.3 db.test\n');
    const under = [
      'unshare',
      '--mount',
      'sh',
      '-c',
      `mount --bind "$0" /etc/hosts && exec "$@"`,
      join(folder, 'hosts'),
    ];
    const env = { UPSTASH_REDIS_REST_URL: `http://db.test:${gateway.port}`, RESOLV_MULTI: 'on' };
    const first =
      "import { lookup } from 'node:dns/promises'; console.log((await lookup('db.test')).address);";
    assert.equal(await outcomeOf(env, { under }, first), '127.0.0.2');
    for (const transport of ['native', 'fetch']) {
      assert.equal(
        await outcomeOf(env, { under }, write(transport, { timeoutMs: 4000 })),
        'written',
      );
    }
  },
  {
    host: '127.0.0.3',
    skip:
      spawnSync('unshare', ['--mount', 'true']).status !== 0 &&
      'needs a mount namespace, for a hosts file of its own',
  },
);
