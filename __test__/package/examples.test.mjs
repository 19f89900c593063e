import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { root } from '../../scripts/run.mjs';
import { contentsOf, startTarget } from '../support/data-sets.mjs';
import { status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import {
  commands,
  dataKeys,
  outputOf,
  range,
  rejectionOf,
  runScript,
  serverTest,
} from '../support/harness.mjs';
import { startRedis } from '../support/redis.mjs';

const runExample = (name, args, env) =>
  promisify(execFile)(process.execPath, [join(root, 'examples', name), ...args], {
    env: { ...process.env, ...env },
  });

const EXAMPLE = `
  const real = fetch;
  globalThis.fetch = (url, init) => (/:runs/.test(init.body) ? real(url, init) : process.exit(99));
  await import('./examples/seeder.mjs');`;

serverTest(
  'the example uses credentials, keeps to its prefix, and calls fetch only for its own request',
  async ({ redis }) => {
    await outputOf(EXAMPLE);
    const names = ['GOLD', 'OIL', 'meta', 'quotes:v1', 'runs', 'summary:v1'];
    assert.deepEqual(
      await dataKeys(redis),
      names.map((name) => `seed-redis:example:${name}`),
    );
  },
);

serverTest('without credentials the example shows its retries, then its keys', async () => {
  const env = { UPSTASH_REDIS_REST_URL: '', UPSTASH_REDIS_REST_TOKEN: '' };
  const { stdout, stderr, code } = await runScript(EXAMPLE, env);
  assert.equal(code, 0);
  assert.match(stderr, /Retry.*HTTP 503.*Retry.*HTTP 429.*Retry.*fetch failed/s);
  assert.match(stdout, /Runs counted: 1\n.*Read back: \{"state":"complete"\}/s);
  assert.match(stdout, /a stall.*a 503.*a 429.*a lost reply.*a late request/s);
  assert.match(stdout, /quotes:v1 +TTL 1\d{3} s/);
  assert.match(stdout, /cost: \{"requests":\d+,.*"billedCommands":\d+.*\}\n$/);
});

serverTest(
  'load-file loads a file as editors save it, and names a bad line',
  async ({ t, redis, gateway }) => {
    const folder = mkdtempSync(join(tmpdir(), 'seed-redis-load-'));
    t.after(() => rmSync(folder, { recursive: true }));
    const [file, lines] = [
      join(folder, 'data.ndjson'),
      range(2500, (id) => JSON.stringify({ id, name: 'é' })),
    ];
    writeFileSync(file, `\ufeff${lines.join('\r\n')}\r\n\r\n`);
    gateway.script(status(503));
    const { stdout, stderr } = await runExample('load-file.mjs', [file, 'p:', '60']);
    assert.match(stderr + stdout, /2500 written\nLoaded 2500 records/);
    assert.deepEqual(
      [(await dataKeys(redis)).length, await redis.run('GET', 'p:0')],
      [2500, lines[0]],
    );

    writeFileSync(file, `${lines[0]}\n\n{"name":"no id"}\n`);
    assert.match(
      (await rejectionOf(runExample('load-file.mjs', [file, 'p:']))).stderr,
      /line 3: .*no id\nThe first 1 /,
    );
    assert.match(
      (await rejectionOf(runExample('load-file.mjs', [folder + '/none', 'p:']))).stderr,
      /ENOENT/,
    );
  },
);

serverTest('load-file stores each record as it was written', async ({ t, redis }) => {
  const folder = mkdtempSync(join(tmpdir(), 'seed-redis-load-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'data.ndjson');
  const ids = ['1234567890123456789', '1234567890123456790'];
  const lines = ids.map((id) => `{"text":"\\"id\\":1\u2028", "inner":{"id":2.0}, "id":${id}}`);
  writeFileSync(file, lines.join('\n'));
  await runExample('load-file.mjs', [file, '']);
  assert.deepEqual(await redis.run('MGET', ...ids), lines);
  writeFileSync(file, '{"id":"São Paulo"}', 'latin1');
  assert.match(
    (await rejectionOf(runExample('load-file.mjs', [file, '']))).stderr,
    /not valid .*utf-8/,
  );
});

serverTest(
  'copy-prefix copies a HyperLogLog, a bitmap, a hash and a list',
  async ({ t, redis }) => {
    const target = await startTarget(t);
    for (const words of commands(
      'PFADD p:a 1 2',
      'SETBIT p:b 800 1',
      'HSET p:c f 1',
      'RPUSH p:d 1 2',
    ))
      await redis.run(...words);
    const { url, token } = target.credentials;
    await runExample('copy-prefix.mjs', ['p:'], { TARGET_URL: url, TARGET_TOKEN: token });
    assert.deepEqual(await contentsOf(target.redis), await contentsOf(redis));
  },
);

serverTest('copy-prefix copies text exactly, with its TTLs', async ({ t, redis }) => {
  const copy = await startRedis();
  const target = await startGateway(copy);
  t.after(() => [target.stop(), copy.stop()]);
  await redis.run('MSET', ...range(1500, (at) => [`p[1]:${at}`, ` ${at}.0`]).flat(), 'p1:other', 1);
  await redis.run('EXPIRE', 'p[1]:7', 9000);
  target.script(status(503));
  const { stdout } = await runExample('copy-prefix.mjs', ['p[1]:'], {
    TARGET_URL: target.url,
    TARGET_TOKEN: target.token,
  });
  assert.deepEqual(
    [stdout, (await dataKeys(copy)).length, await copy.run('GET', 'p[1]:7')],
    ['Copied 1500 keys.\n', 1500, ' 7.0'],
  );
  assert.ok((await copy.run('TTL', 'p[1]:7')) > 8000 && (await copy.run('TTL', 'p[1]:8')) === -1);
  assert.match(
    (await rejectionOf(runExample('copy-prefix.mjs', ['p']))).stderr,
    /url and token were given/,
  );
});
