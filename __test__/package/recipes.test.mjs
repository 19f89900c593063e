// Runs each recipe of docs/recipes.md, under the fault that it is for.
import assert from 'node:assert/strict';
import { exec } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { gate, loseReply, pass, stall, status } from '../support/faults.mjs';
import { environmentFor, startGateway } from '../support/gateway.mjs';
import {
  dataKeys,
  outputOf,
  range,
  runScript,
  serverTest,
  startScript,
} from '../support/harness.mjs';
import { codeIn } from '../support/manual.mjs';
import { startRedis } from '../support/redis.mjs';

const recipe = (heading) =>
  ['Recipes', heading].map((it) => codeIn('docs/recipes.md', it)).join('');
const onUpstash = { profile: 'upstash' };

/** An empty folder, and the line that makes a script work there. */
function folderFor(t) {
  const folder = mkdtempSync(join(tmpdir(), 'recipe-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return [folder, `process.chdir(${JSON.stringify(folder)});`];
}

serverTest('a file is loaded, copied and cleared', async ({ t, redis, gateway }) => {
  const [folder, enter] = folderFor(t);
  cpSync(new URL('../../examples/ports.ndjson', import.meta.url), join(folder, 'ports.ndjson'));
  gateway.script(status(503));
  const loaded = await outputOf(enter + recipe('Loading a file'));
  const keys = await dataKeys(redis);
  assert.equal(loaded, `${keys.length} keys written\n`);
  assert.match(await redis.run('GET', 'port:santos'), /Brazil/);

  const other = await startRedis();
  const target = await startGateway(other);
  t.after(() => [target, other].forEach((server) => server.stop()));
  target.script(loseReply);
  const env = { TARGET_URL: target.url, TARGET_TOKEN: target.token };
  assert.equal(await outputOf(recipe('Backing up'), env), `${keys.length} keys copied\n`);
  assert.deepEqual(await dataKeys(other), keys);

  assert.equal(await outputOf(recipe('Clearing a prefix')), `${keys.length} keys deleted\n`);
  assert.deepEqual(await dataKeys(redis), []);
});

serverTest('a load that is killed goes on from where it was', async ({ redis, gateway }) => {
  const firstKeysOf = (requests) =>
    requests
      .flatMap(
        ({ commands: [words] }) =>
          words.find((word) => String(word).startsWith('ship:'))?.slice(5) ?? [],
      )
      .map(Number);
  gateway.otherwise = (request) => (firstKeysOf([request])[0] > 0 ? stall : pass);
  const { child, result } = startScript(recipe('Resuming'));
  while ((await redis.run('GET', 'ships:position')) !== '1000');
  child.kill('SIGKILL');
  await result;

  [gateway.otherwise, gateway.requests.length] = [() => pass, 0];
  await outputOf(recipe('Resuming'));
  assert.equal(Math.min(...firstKeysOf(gateway.requests)), 1000);
  assert.deepEqual(
    [(await dataKeys(redis)).length, await redis.run('EXISTS', 'ships:position')],
    [5000, 0],
  );
});

serverTest(
  'readers see the old data set or the new, whichever reply is lost',
  async ({ redis, gateway }) => {
    const seen = new Set();
    await redis.run('HSET', 'ports', 'old', 1);
    await redis.run('HSET', 'ports:next', 'leftover', 1);
    gateway.otherwise = () => async (exchange) => {
      await (gateway.requests.length % 2 ? loseReply : pass)(exchange);
      seen.add(String((await redis.run('HKEYS', 'ports')).toSorted()));
    };
    await outputOf(recipe('Replacing a data set'));
    assert.deepEqual([[...seen], await dataKeys(redis)], [['old', 'rotterdam,santos'], ['ports']]);
  },
  onUpstash,
);

serverTest(
  'each order is counted once, though replies are lost and the job is killed',
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'orders', 'ana 2.5', ...range(250, () => 'ana 2'), '');
    const applied = gate(stall);
    gateway.otherwise = () => async (exchange) => {
      const answer = await exchange.run();
      if ((await redis.run('LLEN', 'orders')) < 252) return applied(exchange);
      exchange.send(...answer);
    };
    const { child, result } = startScript(recipe('Draining a queue'));
    await applied.arrived;
    child.kill('SIGKILL');
    await result;
    gateway.otherwise = () => pass;
    assert.equal(await redis.run('LLEN', 'orders'), 152);
    assert.match(await outputOf(recipe('Draining a queue')), /^Another run has the lock/);

    await redis.run('DEL', 'seed-lock:orders');
    gateway.otherwise = () => (gateway.requests.length % 2 ? loseReply : pass);
    await outputOf(recipe('Draining a queue'));
    assert.deepEqual(
      [await redis.run('HGET', 'spent', 'ana'), await dataKeys(redis)],
      ['500', ['orders:bad', 'spent']],
    );
    assert.deepEqual(await redis.run('LRANGE', 'orders:bad', 0, -1), ['ana 2.5', '']);
  },
  onUpstash,
);

serverTest('a replacement says so if another run has the lock', async ({ redis }) => {
  await redis.run('SET', 'seed-lock:ports', 'other');
  assert.match(await outputOf(recipe('Replacing a data set')), /nothing was done/);
  assert.match(await outputOf(recipe('Swapping in')), /^Nothing was done, .* other\n/);
});

serverTest('the current version of many keys is always whole', async ({ redis, gateway }) => {
  const counts = new Set();
  gateway.otherwise = () => async (exchange) => {
    await (gateway.requests.length % 2 ? loseReply : pass)(exchange);
    const current = JSON.parse(await redis.run('GET', 'ports:current'));
    if (current) counts.add((await redis.run('KEYS', `ports:${current}:*`)).length);
  };
  for (const _ of range(2)) assert.match(await outputOf(recipe('Swapping in')), /81.*34/s);
  assert.deepEqual([...counts], [2]);
});

serverTest('SIGTERM ends a job with its lock released', async ({ redis }) => {
  const { child, result } = startScript(recipe('Ending a job'));
  while (!(await redis.run('EXISTS', 'ships:page')));
  child.kill('SIGTERM');
  assert.deepEqual([(await result).code, await dataKeys(redis)], [143, ['ships:page']]);
});

serverTest('the cron table runs its jobs, and reports only a failure', async ({ t, gateway }) => {
  const [folder] = folderFor(t);
  const manual = readFileSync(new URL('../../docs/recipes.md', import.meta.url), 'utf8');
  const [ports, ships, report] = manual.match(/(?<=^\S+ \* \* \* \* +)cd .*/gm);
  const variables = Object.entries(environmentFor(gateway)).map((pair) => pair.join('='));
  writeFileSync(join(folder, '.env'), variables.join('\n'));
  writeFileSync(join(folder, 'ports.mjs'), '');
  writeFileSync(join(folder, 'ships.mjs'), 'process.exitCode = 3;');
  const cli = fileURLToPath(new URL('../../lib/cli/main.js', import.meta.url));
  const outputOfLine = (line) => {
    const local = line.replace('/srv/app', folder).replace('seed-redis-native', `node ${cli}`);
    return promisify(exec)(local, { env: { PATH: process.env.PATH } }).catch((error) => error);
  };
  await outputOfLine(ports);
  assert.equal((await outputOfLine(report)).stdout, '');
  await outputOfLine(ships);
  assert.match((await outputOfLine(report)).stdout, /^ports +ok .*\nships +failed .*status 3/m);
});

serverTest("the SDK's values are shared", async () => {
  assert.equal(await outputOf(recipe('Moving from')), 'Santos\n42 42\n');
});

serverTest('no update of a shared value is lost', async ({ redis, gateway }) => {
  gateway.script(pass, pass, pass, loseReply);
  await Promise.all(range(3, () => outputOf(recipe('Updating a shared value'))));
  assert.equal(await redis.run('GET', 'totals'), '{"runs":3}');
});

serverTest('a hash is read, and two apps keep their keys apart', async ({ redis }) => {
  await redis.run('HSET', 'ports', 'santos', 34);
  assert.equal(await outputOf(recipe('Reading a large hash')), "[ 'santos', '34' ]\n");
  assert.equal(await outputOf(recipe('Sharing a database')), 'null\n');
  assert.equal(await redis.run('GET', 'shop:visits'), '1');
});

for (const [heading, passes] of [
  ['Testing a job', 2],
  ['Testing a seeder', 1],
  ['Stubbing', 1],
]) {
  test(`the recipe "${heading}" passes its own tests`, async () => {
    assert.match(
      await outputOf(recipe(heading), { NODE_TEST_CONTEXT: undefined }),
      new RegExp(`pass ${passes}\n`),
    );
  });
}

test("without protectRequests, the seeder's test fails", async () => {
  const unprotected = recipe('Testing a seeder').replace('protectRequests();', '');
  assert.match((await runScript(unprotected, { NODE_TEST_CONTEXT: undefined })).stdout, /fail 1\n/);
});

test('the pattern for mock timers gets past any number of backoffs', async () => {
  const job = `let requests = 0;
    globalThis.fetch = async () => ((requests += 1) % 3 ? { ok: false, status: 429 } : Response.json({ result: '1' }));
    const client = createClient({ transport: 'fetch', url: 'https://db.example', token: 't' });
    for (let round = 0; round < 100; round += 1) await client.get('k');
    console.log(requests);`;
  const stdout = await outputOf(
    recipe('A test with mock timers').replace('// Await your job here.', job),
    { NODE_TEST_CONTEXT: undefined },
  );
  assert.equal(stdout, '300\n');
});

serverTest(
  "each request is a span under its caller's, and the cost is reported",
  async ({ gateway }) => {
    gateway.script(status(429));
    const stdout = await outputOf(`${recipe('Reporting cost')}
    import * as sdk from '@opentelemetry/sdk-trace-node';
    const exporter = new sdk.InMemorySpanExporter();
    new sdk.NodeTracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor(exporter)] }).register();
    await trace.getTracer('job').startActiveSpan('job', async (job) => {
      await redis.set('k', 1);
      for (const { name, status, attributes, parentSpanContext } of exporter.getFinishedSpans()) {
        console.log(name, attributes.outcome, status.code, parentSpanContext.spanId === job.spanContext().spanId);
      }
    });`);
    assert.equal(stdout, 'Redis SET k http 2 true\nRedis SET k ok 0 true\n4 billed commands\n');
  },
);

serverTest('the SDK recipe counts once', async ({ gateway }) => {
  gateway.script(loseReply);
  assert.equal(await outputOf(recipe('Typed commands')), '1\n');
});
