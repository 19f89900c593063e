// Runs the code that the README and the migration guide show.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as seedRedis from 'seed-redis-native';
import { gate, loseReply, pass, stall, status } from '../support/faults.mjs';
import { dataKeys, namesSent, outputOf, serverTest, startScript } from '../support/harness.mjs';
import { codeIn } from '../support/manual.mjs';

serverTest("the README's example outlasts a 503", async ({ redis, gateway }) => {
  gateway.script(status(503));
  const stdout = await outputOf(codeIn('README.md', 'For worldmonitor'));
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
  const ours = [
    'configure',
    'createClient',
    'isRedisError',
    'redisPipeline',
    'stats',
    'withLock',
    'wrapFetch',
    'writeExtraKeys',
  ];
  const exported = codeIn('docs/migrating.md', 'Step 2').split('export')[1].match(/\w+/g);
  assert.deepEqual(new Set([...exported, ...ours]), new Set(Object.keys(seedRedis.default)));
});

serverTest('after step 3, a hand-written fetch outlasts a stall', async ({ redis, gateway }) => {
  gateway.script(stall);
  await outputOf(`import { configure, wrapFetch } from 'seed-redis-native';
    const isTestRuntime = () => false;
    ${codeIn('docs/migrating.md', 'Step 3')}
    await fetch('${gateway.url}/incr/n', { headers: { Authorization: 'Bearer ${gateway.token}' } });`);
  assert.equal(await redis.run('GET', 'n'), '1');
});

serverTest(
  "the relay's helpers retry, and keep their failure values",
  async ({ redis, gateway }) => {
    const relay = (call) =>
      outputOf(`const require = (await import('node:module')).createRequire(process.cwd() + '/');
      ${codeIn('docs/migrating.md', 'The relay')} console.log(await ${call});`);
    await redis.run('SET', 'k', '[1]');
    gateway.script(loseReply, pass, status(503));
    assert.equal(await relay("upstashLpush('list', 7)"), 'true\n');
    assert.deepEqual(await redis.run('LRANGE', 'list', 0, -1), ['7']);
    assert.equal(await relay("upstashGet('k')"), '[ 1 ]\n');
    assert.equal(await relay("upstashGet('none')"), 'null\n');
    gateway.otherwise = () => status(503);
    assert.equal(await relay("upstashGet('k')"), 'null\n');
    assert.equal(await relay("upstashLpush('list', 7)"), 'false\n');
  },
);

serverTest('the optional check downloads nothing, but in tests', async ({ redis, gateway }) => {
  await redis.run('SET', 'k', '[1]');
  const answers = (isTest) =>
    outputOf(`import { redisPipeline, verifySeedKey } from 'seed-redis-native';
      const isTestRuntime = () => ${isTest};
      ${codeIn('docs/migrating.md', 'Optional')}
      console.log(await isStored('k'), await isStored('none'));`);
  assert.deepEqual([await answers(false), await answers(true)], ['true false\n', '[ 1 ] null\n']);
  assert.deepEqual(namesSent(gateway), ['EXISTS', 'EXISTS', 'GET', 'GET']);
});

serverTest("the README's job outlasts a lost reply", async ({ redis, gateway }) => {
  gateway.script(pass, loseReply);
  assert.equal(
    await outputOf(codeIn('README.md', 'seed-redis-native')),
    "{ id: 'santos', calls: 34 }\n",
  );
  assert.deepEqual(await dataKeys(redis), ['port:rotterdam', 'port:santos']);
});

serverTest('the SIGTERM recipe cleans up past a stalled write', async ({ redis, gateway }) => {
  await redis.run('SET', 'seed-lock:d', 'run');
  await redis.run('SET', 'k', '1', 'EX', 60);
  const stalled = gate();
  gateway.script(stall, pass, stalled, status(503));
  const { child, result } = startScript(`${codeIn('docs/migrating.md', 'Cleaning up')}
    import { extendExistingTtl, releaseLock, writeExtraKey } from 'seed-redis-native';
    cleanUpOnSigterm('d', 'run', ['hedged', 'k'], 9000);
    await writeExtraKey('hedged', 1, 60, null, { exactlyOnce: 'auto', hedgeAfterMs: 200 });
    await writeExtraKey('k', 2, 60);`);
  await stalled.arrived;
  child.kill('SIGTERM');
  assert.equal((await result).code, 143);
  assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
  assert.ok((await redis.run('TTL', 'k')) > 8000);
});
