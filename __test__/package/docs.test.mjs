// Runs the code that the README and the migration guide show.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as seedRedis from 'seed-redis-native';
import { gate, loseReply, pass, stall, status } from '../support/faults.mjs';
import { dataKeys, outputOf, serverTest, startScript } from '../support/harness.mjs';
import { codeIn } from '../support/manual.mjs';

serverTest("the README's example outlasts a 503", async ({ redis, gateway }) => {
  gateway.script(status(503));
  const stdout = await outputOf(codeIn('README.md', 'seed-redis-native'));
  assert.equal(await redis.run('GET', 'quotes:v1'), '{"gold":2650.4}');
  assert.match(stdout, /^true 3600$/m);
});

test("the testing page's example counts once", async () => {
  assert.equal(await outputOf(codeIn('docs/testing.md', 'Testing with')), '{ result: 1 }\n');
});

const SECOND_WAY = codeIn('docs/migrating.md', 'The second way');
const seedUtils = (isTest, rest) => `const isTestRuntime = () => ${isTest}; ${SECOND_WAY} ${rest}`;

serverTest('after the migration, tests see fetch and runs do not', async ({ redis }) => {
  const write = `globalThis.fetch = async () => (console.log('stubbed'), Response.json({ result: 'OK' }));
    await writeExtraKey('k', 1, 60);`;
  assert.match(await outputOf(seedUtils(true, write)), /stubbed/);
  assert.equal(await redis.run('GET', 'k'), null);
  assert.doesNotMatch(await outputOf(seedUtils(false, write)), /stubbed/);
  assert.equal(await redis.run('GET', 'k'), '1');
});

test("the migration exports every one of the original's helpers", () => {
  const ours = `configure createClient isRedisError protectRequests redisPipeline stats withLock
    wrapFetch writeExtraKeys`.split(/\s+/);
  const exported = SECOND_WAY.match(/(?<=export \{)[^}]*/)[0].match(/\w+/g);
  assert.deepEqual(new Set([...exported, ...ours]), new Set(Object.keys(seedRedis.default)));
});

test('the migration says to delete each export that is not a function', () => {
  const guide = readFileSync(new URL('../../docs/migrating.md', import.meta.url), 'utf8');
  const constants = Object.keys(seedRedis.default).filter(
    (name) => typeof seedRedis[name] !== 'function',
  );
  assert.deepEqual(guide.match(/(?<=^1\. Delete.*constant `)\w+/gm), constants);
});

serverTest(
  'after the migration, a hand-written fetch outlasts a stall',
  async ({ redis, gateway }) => {
    gateway.script(stall);
    const count = `await fetch('${gateway.url}/incr/n', { headers: { Authorization: 'Bearer ${gateway.token}' } });`;
    await outputOf(seedUtils(false, count));
    assert.equal(await redis.run('GET', 'n'), '1');
  },
);

serverTest("the README's job outlasts a lost reply", async ({ redis, gateway }) => {
  gateway.script(pass, loseReply);
  assert.equal(await outputOf(codeIn('README.md', 'A client')), "{ id: 'santos', calls: 34 }\n");
  assert.deepEqual(await dataKeys(redis), ['port:rotterdam', 'port:santos']);
});

serverTest('the SIGTERM recipe cleans up past a stalled write', async ({ redis, gateway }) => {
  await redis.run('SET', 'seed-lock:d', 'run');
  await redis.run('SET', 'k', '1', 'EX', 60);
  const stalled = gate();
  gateway.script(stall, pass, stalled, status(503));
  const { child, result } = startScript(`${codeIn('docs/recipes.md', 'Cleaning up')}
    import { writeExtraKey } from 'seed-redis-native';
    Object.assign(seeder, { domain: 'd', runId: 'run', keys: ['hedged', 'k'], ttl: 9000 });
    await writeExtraKey('hedged', 1, 60, null, { exactlyOnce: 'auto', hedgeAfterMs: 200 });
    await writeExtraKey('k', 2, 60);`);
  await stalled.arrived;
  child.kill('SIGTERM');
  assert.equal((await result).code, 143);
  assert.equal(await redis.run('EXISTS', 'seed-lock:d'), 0);
  assert.ok((await redis.run('TTL', 'k')) > 8000);
});
