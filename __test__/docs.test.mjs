// Runs the code that the docs show, and the example.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as seedRedis from 'seed-redis-native';
import { gate, pass, stall, status } from './support/faults.mjs';
import { runScript, serverTest, startScript } from './support/harness.mjs';

/** The JavaScript blocks under a heading, up to the next one. */
function codeIn(page, heading) {
  const sections = readFileSync(new URL(`../${page}`, import.meta.url), 'utf8').split(/^#+ /m);
  const section = sections.find((text) => text.startsWith(heading));
  return section.match(/(?<=^```js\n).*?(?=^```)/gms).join('\n');
}

async function outputOf(source, env) {
  const { stdout, stderr, code } = await runScript(source, env);
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

serverTest("the README's example outlasts a 503", async ({ redis, gateway }) => {
  gateway.script(status(503));
  const stdout = await outputOf(codeIn('README.md', 'seed-redis-native'));
  assert.equal(await redis.run('GET', 'quotes:v1'), '{"gold":2650.4}');
  assert.match(stdout, /^true 3600$/m);
});

for (const step of ['Step 1', 'Step 2']) {
  serverTest(
    `after ${step} of the migration, tests see fetch and runs do not`,
    async ({ redis }) => {
      const seedUtils = (isTest) => `${codeIn('docs/migrating.md', step)}
      const isTestRuntime = () => ${isTest};
      ${codeIn('docs/migrating.md', 'The last line')}
      globalThis.fetch = async () => (console.log('stubbed'), Response.json({ result: 'OK' }));
      await writeExtraKey('k', 1, 60);`;
      assert.match(await outputOf(seedUtils(true)), /stubbed/);
      assert.equal(await redis.run('GET', 'k'), null);
      assert.doesNotMatch(await outputOf(seedUtils(false)), /stubbed/);
      assert.equal(await redis.run('GET', 'k'), '1');
    },
  );
}

test("the migration exports every one of the original's helpers", () => {
  const ours = ['configure', 'redisPipeline', 'writeExtraKeys'];
  const exported = codeIn('docs/migrating.md', 'Step 2').split('export')[1].match(/\w+/g);
  assert.deepEqual(new Set([...exported, ...ours]), new Set(Object.keys(seedRedis.default)));
});

serverTest(
  'the recommended settings hedge a stall and outlast four failures',
  async ({ redis, gateway }) => {
    gateway.script(stall, pass, ...Array(4).fill(status(503)));
    await outputOf(`${codeIn('docs/recipes.md', 'Settings for a seeder')}
    import { writeExtraKey } from 'seed-redis-native';
    await writeExtraKey('a', 1, 60, null, { retries: 0 });
    await writeExtraKey('b', 2, 60);`);
    assert.deepEqual(await redis.run('MGET', 'a', 'b'), ['1', '2']);
  },
);

serverTest('the SIGTERM recipe cleans up past a stalled write', async ({ redis, gateway }) => {
  await redis.run('SET', 'seed-lock:d', 'run');
  await redis.run('SET', 'k', '1', 'EX', 60);
  const stalled = gate();
  gateway.script(stall, pass, stalled, status(503));
  const { child, result } = startScript(`${codeIn('docs/recipes.md', 'Cleaning up')}
    import { writeExtraKey } from 'seed-redis-native';
    cleanUpOnSigterm('d', 'run', ['hedged', 'k'], 9000);
    await writeExtraKey('hedged', 1, 60, null, { hedgeAfterMs: 200 });
    await writeExtraKey('k', 2, 60);`);
  await stalled.arrived;
  child.kill('SIGTERM');
  assert.equal((await result).code, 143);
  assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
  assert.ok((await redis.run('TTL', 'k')) > 8000);
});

serverTest('the batch recipe is one request, which the tracing recipe shows', async ({ redis }) => {
  const stdout = await outputOf(
    codeIn('docs/options.md', 'Tracing') + codeIn('docs/recipes.md', 'Many keys'),
  );
  assert.match(stdout, /^Extra keys, attempt 1: ok after \d+ ms\n {2}Extra keys: 2 written\n$/);
  assert.equal(await redis.run('GET', 'port:santos'), '{"id":"santos","calls":34}');
});

test("the recipe's new helper passes its own test", async () => {
  const source = codeIn('docs/recipes.md', 'A helper of your own');
  assert.match(await outputOf(source, { NODE_TEST_CONTEXT: undefined }), /pass 1\n/);
});

const EXAMPLE = `
  globalThis.fetch = () => process.exit(99);
  await import('./examples/seeder.mjs');`;

serverTest(
  'the example uses credentials, keeps to its prefix and never calls fetch',
  async ({ redis }) => {
    await outputOf(EXAMPLE);
    const names = ['GOLD', 'OIL', 'meta', 'quotes:v1', 'summary:v1'];
    assert.deepEqual(
      (await redis.run('KEYS', '*')).toSorted(),
      names.map((name) => `seed-redis:example:${name}`),
    );
  },
);

serverTest('without credentials the example shows its retries, then its keys', async () => {
  const env = { UPSTASH_REDIS_REST_URL: '', UPSTASH_REDIS_REST_TOKEN: '' };
  const { stdout, stderr, code } = await runScript(EXAMPLE, env);
  assert.equal(code, 0);
  assert.match(stderr, /Retry.*timeout.*Retry.*HTTP 503.*Retry.*HTTP 429/s);
  assert.match(stdout, /quotes:v1 +TTL 1\d{3} s/);
});
