// `register` as a preload: children and workers, a missing addon, and `NODE_DEBUG`.
import assert from 'node:assert/strict';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loseReply, status } from '../support/faults.mjs';
import { startGateway, TOKEN } from '../support/gateway.mjs';
import { isGuarded, runNode, runScript, serverTest } from '../support/harness.mjs';

const NAME = 'seed-redis-native/register';
const REGISTER = { NODE_OPTIONS: `--import=${NAME}` };
const ask = (url, path) =>
  `await fetch('${url}/${path}', { headers: { Authorization: 'Bearer ${TOKEN}' } })`;

for (const [flags, NODE_OPTIONS] of [
  [[`--import=${NAME}`]],
  [['--import', NAME]],
  [['-r', NAME]],
  [[`--require=${NAME}`, '--max-old-space-size=500', '--expose-gc']],
  [[], `--max-old-space-size=500 --import=${NAME}`],
  [[], `--require "${NAME}"`],
]) {
  serverTest(
    `children and workers in another folder are protected (${NODE_OPTIONS ?? flags})`,
    async ({ redis, gateway }) => {
      const { code, stderr } = await runNode([...flags, '__test__/protect/family.mjs'], {
        NODE_OPTIONS,
      });
      assert.deepEqual([code, stderr, await redis.run('GET', 'n')], [0, '', '5']);
      assert.deepEqual(gateway.requests.map(isGuarded), Array(5).fill(true));
    },
  );
}

for (const how of ['missing', 'turned off']) {
  serverTest(
    `if the addon is ${how}, requests pass and one warning says why`,
    async ({ t, redis, gateway }) => {
      const [cwd, other] = [mkdtempSync(join(tmpdir(), 'no-addon-')), await startGateway(redis)];
      t.after(() => (other.stop(), rmSync(cwd, { recursive: true })));
      for (const name of ['package.json', 'register.js', 'lib']) {
        cpSync(new URL(`../../${name}`, import.meta.url), join(cwd, name), { recursive: true });
      }
      const { stdout, stderr } = await runScript(
        `import http from 'node:http';
      console.log((${ask(other.url, 'ping')}).status);
      console.error('now the database');
      console.log((${ask(gateway.url, 'incr/n')}).status, (${ask(gateway.url, 'incr/n')}).status);
      http.get('${gateway.url}/ping', (reply) => console.log(reply.resume().statusCode));`,
        REGISTER,
        how === 'missing' ? { cwd } : { flags: ['--no-addons'] },
      );
      assert.equal(stdout, '200\n200 200\n401\n');
      const cause =
        how === 'missing' ? 'has no working binary' : 'is a native addon, and addons are off';
      assert.match(stderr, RegExp(`^now the database\nWARNING: .*seed-redis-native ${cause}.*\n$`));
    },
  );
}

serverTest('NODE_DEBUG prints each request, with no token and no value', async ({ gateway }) => {
  gateway.script(loseReply);
  const { stderr } = await runScript(
    `import { createClient } from 'seed-redis-native';
    ${ask(gateway.url, 'set/job/s3cret-value')};
    ${ask(gateway.url, 'get/job')};
    await createClient().set('other', 's3cret-value');
    ${ask(gateway.url, `get/job?_token=${TOKEN}`)};`,
    { ...REGISTER, NODE_DEBUG: 'seed-redis' },
  );
  const lines = stderr
    .match(/(?<=^SEED-REDIS \d+: ).*/gm)
    .map((line) => line.replace(/[\d.]+ ms$/, 'T'));
  assert.deepEqual(lines, [
    'SET job; guarded; attempt 1; network; T',
    'SET job; guarded; attempt 2; ok, HTTP 200; T',
    'GET job; not guarded: it writes no data; attempt 1; ok, HTTP 200; T',
    'SET other; guarded; attempt 1; ok, HTTP 200; T',
    'a request is sent as it is, because it holds no command that can be retried, or was redirected',
  ]);
  assert.doesNotMatch(stderr, /s3cret/);
});

serverTest(
  'NODE_DEBUG says why a write is not guarded, and is silent when it names another module',
  async ({ gateway }) => {
    const program = `${ask(gateway.url, 'set/k/1')};`;
    const { stderr } = await runScript(program, { ...REGISTER, NODE_DEBUG: 'seed-redis' });
    assert.match(stderr, /SET k; not guarded: exactlyOnce is off.*script/);
    gateway.script(status(400));
    const silent = await runScript(program, { ...REGISTER, NODE_DEBUG: 'other' });
    assert.doesNotMatch(silent.stderr, /SEED-REDIS/);
  },
  { profile: 'proxy' },
);
