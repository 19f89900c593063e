// `seed-redis-native/register` and `protectRequests()`, in whole processes.
import assert from 'node:assert/strict';
import { createAuthority } from '../../scripts/certificates.mjs';
import { late, loseReply, stall, status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import { dataKeys, isGuarded, outputOf, runScript, serverTest } from '../support/harness.mjs';
import { assertWholeRun, FAULTS, failEachStep } from './whole-run.mjs';

const authority = createAuthority();
const overHttps = { profile: 'upstash', tls: authority.issue() };
const REGISTER = { NODE_OPTIONS: '--import=seed-redis-native/register' };
const NO_DATABASE = { UPSTASH_REDIS_REST_URL: undefined, UPSTASH_REDIS_REST_TOKEN: undefined };
const SEEDER = "await import('./__test__/protect/seeder.mjs');";
const trusted = (env) => ({ NODE_EXTRA_CA_CERTS: authority.file, ...env });
/** An expression that sends the command in `path` by hand, and gives its `Response`. */
const byHand = ({ url, token }, path, more = '') =>
  `await fetch('${url}/${path}', { headers: { Authorization: 'Bearer ${token}' }, ${more} })`;

for (const [name, makeFault] of Object.entries(FAULTS)) {
  serverTest(
    `an unedited seeder and its child come out whole after ${name} at each step`,
    async ({ redis, gateway }) => {
      const finish = failEachStep(gateway, makeFault);
      await outputOf(SEEDER, trusted(REGISTER));
      assert.equal(await finish(), 8);
      await assertWholeRun(redis);
    },
    overHttps,
  );

  serverTest(
    `without register, that seeder fails after ${name}`,
    async ({ redis, gateway }) => {
      failEachStep(gateway, makeFault);
      assert.equal((await runScript(SEEDER, trusted())).code, 1);
      await assert.rejects(assertWholeRun(redis));
    },
    overHttps,
  );
}

for (const flag of ['--require=', '--require ', '-r ', '--import ']) {
  serverTest(
    `register also loads by "${flag}"`,
    async ({ redis, gateway }) => {
      failEachStep(gateway, FAULTS['a lost reply']);
      await outputOf(SEEDER, trusted({ NODE_OPTIONS: `${flag}seed-redis-native/register` }));
      await assertWholeRun(redis);
    },
    overHttps,
  );
}

serverTest('credentials are read at each request, and none means silence', async ({ gateway }) => {
  gateway.script(status(503), status(503));
  const { stdout, stderr } = await runScript(
    `console.log((${byHand(gateway, 'ping')}).status);
    process.env.UPSTASH_REDIS_REST_URL = '${gateway.url}';
    process.env.UPSTASH_REDIS_REST_TOKEN = '${gateway.token}';
    console.error('loaded');
    console.log((${byHand(gateway, 'ping')}).status);`,
    { ...REGISTER, ...NO_DATABASE },
  );
  assert.equal(stdout, '503\n200\n');
  assert.match(stderr, /^loaded\n +Retry 1\/2/);
});

serverTest('a request to another host is untouched', async ({ t, redis }) => {
  const other = await startGateway(redis);
  t.after(other.stop);
  other.otherwise = () => status(503);
  const program = `import http from 'node:http';
    console.log((${byHand(other, 'incr/n')}).status);
    http.get('${other.url}/incr/n', { headers: { Authorization: 'Bearer ${other.token}' } },
      (reply) => console.log(reply.resume().statusCode, reply.socket.remotePort));`;
  assert.equal(await outputOf(program, REGISTER), await outputOf(program));
  const sent = other.requests.map(({ path, headers }) => ({ path, headers }));
  assert.deepEqual([sent.length, sent.slice(0, 2)], [4, sent.slice(2)]);
});

serverTest('a second call adds no second layer', async ({ gateway }) => {
  gateway.otherwise = () => status(503);
  const stdout = await outputOf(
    `import http from 'node:http';
    import { protectRequests } from 'seed-redis-native';
    const before = [fetch, http.request];
    protectRequests();
    console.log(before[0] === fetch, before[1] === http.request, (${byHand(gateway, 'ping')}).status);`,
    REGISTER,
  );
  assert.deepEqual([stdout, gateway.requests.length], ['true true 503\n', 3]);
});

serverTest('the helpers get the safe defaults on a local URL', async ({ redis, gateway }) => {
  await redis.run('SET', 'lasting', 1);
  gateway.script(stall);
  await outputOf(`import * as lib from 'seed-redis-native';
    lib.protectRequests();
    await lib.atomicPublish('k', [1], null, 60, { timeoutMs: 1e9 });
    await lib.extendExistingTtl(['lasting'], 60);
    await lib.acquireLockSafely('d', 'run', 2000);
    await new Promise((resolve) => setTimeout(resolve, 2500));
    process.exitCode = Number(await lib.acquireLock('d', 'other', 1000));`);
  assert.ok(gateway.requests.every(isGuarded));
  assert.doesNotMatch(JSON.stringify(gateway.requests), /staging/);
  assert.equal(await redis.run('TTL', 'lasting'), -1);
});

serverTest('a configure wins, before or after', async ({ gateway }) => {
  const off = 'configure({ exactlyOnce: false, retries: 0 });';
  for (const lines of [`protectRequests(); ${off}`, `${off} protectRequests();`]) {
    gateway.script(status(503));
    const program = `import { configure, protectRequests } from 'seed-redis-native';
      ${lines} console.log((${byHand(gateway, 'set/k/1')}).status);`;
    assert.equal(await outputOf(program), '503\n');
  }
  assert.deepEqual(gateway.requests.map(isGuarded), [false, false]);
});

serverTest('the last write stands after a slow hand-written SET', async ({ redis, gateway }) => {
  const slow = late();
  gateway.script(slow);
  await outputOf(`${byHand(gateway, 'set/k/first')}; ${byHand(gateway, 'set/k/last')};`, REGISTER);
  await slow.land();
  assert.equal(await redis.run('GET', 'k'), 'last');
});

serverTest("a caller's signal ends the retries", async ({ gateway }) => {
  gateway.otherwise = () => status(503);
  const stdout = await outputOf(
    `const controller = new AbortController();
    console.warn = () => controller.abort();
    console.log((${byHand(gateway, 'ping', 'signal: controller.signal')}).status);`,
    { ...REGISTER, WM_SEED_RETRY_DELAY_MS: undefined },
  );
  assert.deepEqual([stdout, gateway.requests.length], ['503\n', 1]);
});

serverTest('a worker thread is protected too', async ({ redis, gateway }) => {
  gateway.script(loseReply);
  const source = `(async () => ${byHand(gateway, 'incr/n')})()`;
  await outputOf(
    `import { Worker } from 'node:worker_threads';
    new Worker(${JSON.stringify(source)}, { eval: true });`,
    { NODE_OPTIONS: '--require=seed-redis-native/register' },
  );
  assert.deepEqual([await dataKeys(redis), await redis.run('GET', 'n')], [['n'], '1']);
});
