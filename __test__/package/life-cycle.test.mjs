// Exits and workers, in child processes. LIFE_CYCLE_RUNS repeats each case.
import assert from 'node:assert/strict';
import { gate, pass, stall, status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import { runScript, serverTest, startScript } from '../support/harness.mjs';

const RUNS = Number(process.env.LIFE_CYCLE_RUNS ?? 3);
const PRELUDE = `
  import * as lib from 'seed-redis-native';
  lib.configure({ logger: false });`;
const WORKERS = `
  import { once } from 'node:events';
  import { Worker } from 'node:worker_threads';
  const startWorker = (body, options) =>
    new Worker(\`const lib = require('seed-redis-native'); (\${body})(require('node:worker_threads'))\`, { eval: true, execArgv: [], ...options });`;
// Keeps requests, retries, logs and answers in flight for as long as the thread lives.
const BUSY = `
  lib.configure({ transport: process.env.TRANSPORT, logger: { log() {}, warn() {}, error() {} } });
  lib.writeExtraKey('stalled', 1, 60, null, { timeoutMs: 1e9 });
  lib.writeExtraKey('failing', 1, 60, null, { retries: 1e9, baseDelayMs: 0 });
  for (let lane = 0; lane < 8; lane += 1) (async () => { for (;;) await lib.writeExtraKey('k' + lane, 1, 60); })();
  await lib.writeExtraKey('k0', 1, 60);`;

function lifeCycleTest(name, body) {
  serverTest(
    name,
    async (context) => {
      const faults = { stalled: stall, failing: status(503) };
      context.gateway.otherwise = ({ commands: [[, key, value]] }) =>
        (value === '1' && faults[key]) || pass;
      for (let run = 0; run < RUNS; run += 1) {
        process.env.TRANSPORT = run % 3 === 2 ? 'fetch' : 'native';
        await context.redis.run('FLUSHALL');
        await body(context);
      }
    },
    { timeout: RUNS * 60_000 },
  );
}

async function assertEnds(result, expected) {
  assert.deepEqual(await result, { stdout: '', stderr: '', code: 0, signal: null, ...expected });
}

lifeCycleTest(
  'loading opens no connection, and an idle addon lets the process end',
  async ({ gateway }) => {
    await assertEnds(runScript(PRELUDE));
    assert.equal(gateway.connections, 0);
  },
);

lifeCycleTest(
  'a pending call keeps the process alive until it is done',
  async ({ redis, gateway }) => {
    gateway.script(status(503));
    await assertEnds(runScript(`${PRELUDE} lib.writeExtraKey('k', 1, 60);`));
    assert.equal(await redis.run('GET', 'k'), '1');
  },
);

lifeCycleTest('process.exit with calls in flight', async () => {
  await assertEnds(runScript(`${PRELUDE} ${BUSY} process.exit(7);`), { code: 7 });
});

lifeCycleTest('SIGTERM with calls in flight', async () => {
  const { child, result } = startScript(`${PRELUDE} ${BUSY} console.log('busy');`);
  child.stdout.once('data', () => child.kill('SIGTERM'));
  await assertEnds(result, { stdout: 'busy\n', code: null, signal: 'SIGTERM' });
});

lifeCycleTest('a SIGTERM handler cleans up past a stalled write', async ({ redis }) => {
  const { child, result } = startScript(`${PRELUDE}
    await lib.acquireLock('d', 'run', 60_000);
    process.once('SIGTERM', () => lib.releaseLock('d', 'run').then(() => process.exit(143)));
    ${BUSY} console.log('busy');`);
  child.stdout.once('data', () => child.kill('SIGTERM'));
  await assertEnds(result, { stdout: 'busy\n', code: 143 });
  assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
});

lifeCycleTest('each worker has its own environment and settings', async ({ redis }) => {
  const gateways = await Promise.all([0, 1, 2].map(() => startGateway(redis)));
  for (const gateway of gateways) gateway.otherwise = () => status(503);
  const result = await runScript(`${PRELUDE} ${WORKERS}
    ${JSON.stringify(gateways.map(({ url }) => url))}.forEach((url, retries) => startWorker(
      ({ workerData }) => {
        lib.configure({ retries: workerData, logger: false });
        lib.extendExistingTtl('k');
      },
      { workerData: retries, env: { ...process.env, UPSTASH_REDIS_REST_URL: url } },
    ));
    await lib.writeExtraKey('k', 1, 60);`);
  for (const gateway of gateways) gateway.stop();
  await assertEnds(result);
  assert.deepEqual(
    gateways.map(({ requests }) => requests.length),
    [1, 2, 3],
  );
});

lifeCycleTest(
  'a worker terminated mid-call frees its keys, and the addon loads again',
  async ({ redis }) => {
    // Only workers load the addon here, so nothing else keeps it in memory.
    await assertEnds(
      runScript(`${WORKERS}
    const worker = startWorker(async ({ parentPort }) => { ${BUSY} parentPort.postMessage('busy'); });
    await once(worker, 'message');
    await worker.terminate();
    startWorker(() => {
      lib.configure({ logger: false });
      lib.writeExtraKey('stalled', 2, 60);
    });`),
    );
    assert.equal(await redis.run('GET', 'stalled'), '2');
  },
);

lifeCycleTest('a logger that throws or rejects costs nothing', async ({ redis, gateway }) => {
  gateway.script(status(503));
  await assertEnds(
    runScript(`${PRELUDE}
    const broken = () => { throw new Error('broken logger'); };
    lib.configure({ logger: { log: async () => broken(), warn: broken, error: broken } });
    await lib.writeExtraKey('k', 1, 60);`),
  );
  assert.equal(await redis.run('GET', 'k'), '1');
});

serverTest(
  'the next write cancels the protected request of a terminated worker',
  async ({ redis, gateway }) => {
    const held = gate();
    gateway.script(held);
    const { child, result } = startScript(`${WORKERS}
    import { createClient } from 'seed-redis-native';
    const worker = startWorker(() => {
      lib.protectRequests();
      lib.configure({ hedgeAfterMs: 60_000 });
      const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
      const headers = { Authorization: 'Bearer ' + token };
      fetch(url, { method: 'POST', headers, body: '["SET","k","old"]' });
    });
    await once(process.stdin, 'data');
    await worker.terminate();
    const client = createClient();
    while (!(await client.command(['KEYS', 'seed-guard:' + '?'.repeat(16)])).result[0]) {
      await client.set('k', 2);
    }`);
    await held.arrived;
    child.stdin.end('go');
    await assertEnds(result);
    const [list] = await redis.run('KEYS', `seed-guard:${'?'.repeat(16)}`);
    assert.match(await redis.run('GET', list), /^,\d+,$/);
  },
);
