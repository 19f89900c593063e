import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loseReply, pass, refuse, status } from '../support/faults.mjs';
import { isOnGopherLua, serverTest, startCli } from '../support/harness.mjs';
import { commandsRun } from '../support/redis.mjs';
import { likeUpstash, upstashWith } from '../support/profiles.mjs';
import { interceptCommands, withPrelude } from '../support/scripts.mjs';

const GUARD = [
  'A repeated request runs once',
  'A late request does nothing',
  'A write needs its lock',
];

async function check(env) {
  const { stdout, stderr, code } = await startCli(['check', '--json'], env).result;
  const report = JSON.parse(stdout);
  assert.deepEqual([code, stderr], [report.ok ? 0 : 1, '']);
  const named = (wanted) =>
    report.rows.filter((row) => row.status === wanted).map(({ name }) => name);
  return { ...report, broken: named('broken'), notOffered: named('not offered') };
}

for (const [profile, expected] of Object.entries({
  upstash: [],
  redis: ['Sync token', 'Key locking'],
  srh: ['Writing bytes', 'Sync token', 'Key locking'],
  proxy: [
    'Transactions',
    'Writing bytes',
    'Reading bytes',
    'Sync token',
    'Scripts',
    'Key locking',
    ...GUARD,
    'Updates',
    'Mixed transactions',
    'Long commands',
    'Backups',
  ],
})) {
  serverTest(
    `check gives the table of ${profile}, and leaves the data alone`,
    async ({ redis }) => {
      await redis.run('SET', 'data', 'kept');
      await redis.run('CONFIG', 'RESETSTAT');
      const { rows, broken, notOffered, billedCommands } = await check();
      assert.deepEqual([rows.length, broken, notOffered], [18, [], expected], JSON.stringify(rows));
      assert.ok(rows.every((row) => row.status === 'works' || row.detail));
      const ran = await commandsRun(redis);
      assert.ok(
        billedCommands <= 200 && Math.abs(billedCommands - ran) <= 15,
        `${billedCommands}, ${ran}`,
      );
      for (const key of await redis.run('KEYS', '*')) {
        const isOwn = /^seed-(check|guard):/.test(key) && (await redis.run('TTL', key)) > 0;
        assert.ok(isOwn || (await redis.run('GET', key)) === 'kept', key);
      }
    },
    { profile },
  );
}

/** On gopher-lua, the wrapper around a command leaves too little of the stack for a long one. */
const brokenByWrapper = async () =>
  (await check()).broken.filter((row) => !(isOnGopherLua && row === 'Long commands'));
const withCommands = (intercept) => ({
  profile: upstashWith(withPrelude(interceptCommands(intercept))),
});

serverTest(
  'check fails on a server that drops the records',
  async () => assert.deepEqual(await brokenByWrapper(), GUARD.slice(0, 2)),
  withCommands(`function (real, ...)
    local name, key = ...
    return name == 'SET' and string.find(key, '^seed%-guard') and { ok = 'OK' } or real.pcall(...) end`),
);

serverTest(
  'check fails on a server whose scripts do not see the lock',
  async () => assert.deepEqual(await brokenByWrapper(), [GUARD[2], 'Mixed transactions']),
  withCommands(`function (real, ...)
    local reply = real.pcall(...)
    if ... == 'MGET' and reply[3] == 'ours' then reply[3] = false end
    return reply end`),
);

serverTest(
  "check passes with Upstash's answers",
  async () => {
    const { broken, notOffered, defaults } = await check();
    assert.deepEqual([broken, notOffered], [[], ['Sync token']]);
    assert.ok(defaults.every((row) => row.status === 'works'));
  },
  { profile: likeUpstash() },
);

for (const [row, lua] of Object.entries({
  Updates:
    "local redis = setmetatable({ sha1hex = function () error('no') end }, { __index = redis })",
  'Long commands': `local real = unpack local unpack = function (list, from, to)
    if (to or #list) - (from or 1) > 3000 then error('registry overflow') end
    return real(list, from or 1, to or #list) end`,
  Backups:
    "local string = setmetatable({ char = function () error('no') end }, { __index = string })",
})) {
  serverTest(
    `check fails on a Lua that breaks only the row "${row}"`,
    async () => assert.deepEqual((await check()).broken, [row]),
    { profile: upstashWith(withPrelude(lua)) },
  );
}

serverTest(
  'check says when a mixed transaction cannot be guarded',
  async ({ redis }) => {
    await redis.run('ACL', 'SETUSER', 'default', '-sort');
    assert.deepEqual((await check()).notOffered, ['Sync token', 'Mixed transactions']);
  },
  { profile: 'plain-lua' },
);

serverTest(
  'check outlasts a fault, and stays within its cost when every other reply is lost',
  async ({ gateway }) => {
    gateway.script(status(503));
    assert.deepEqual((await check()).broken, []);
    gateway.otherwise = () => (gateway.requests.length % 2 ? loseReply : pass);
    assert.ok((await check()).billedCommands <= 200);
  },
);

serverTest(
  'check says why it cannot reach the database, without the token',
  async ({ gateway }) => {
    gateway.otherwise = () => refuse(`bad token ${gateway.token}`, 401);
    for (const [env, reason] of [
      [{}, /HTTP 401.*<token>/],
      [{ UPSTASH_REDIS_REST_TOKEN: '' }, /Missing UPSTASH/],
      [{ UPSTASH_REDIS_REST_URL: `rediss://default:${gateway.token}@host` }, /REST URL/],
    ]) {
      const { stdout, stderr, code } = await startCli(['check'], env).result;
      assert.match(stdout, new RegExp(`^Credentials +broken .*${reason.source}`, 'm'));
      assert.deepEqual([code, (stdout + stderr).includes(gateway.token)], [1, false]);
    }
    gateway.stop();
    assert.match((await check()).rows[0].detail, /fetch failed.*refused/);
  },
);

test('the command line has help, and exits with 2 on a wrong command', async () => {
  for (const [line, expected, text] of [
    ['--help', 0, /Usage.*check \[--json\]/s],
    ['check -h', 0, /Usage.*200 billed/s],
    ['--version', 0, /^\d+\.\d+\.\d+/],
    ['', 2, /no command/],
    ['chek', 2, /unknown command chek/],
    ['check --jsno', 2, /--jsno/],
    ['check extra', 2, /wrong number/],
  ]) {
    const { stdout, stderr, code } = await startCli(line.split(' ').filter(Boolean)).result;
    assert.equal(code, expected, line);
    assert.match(expected ? stderr : stdout, text);
  }
});

for (const [profile, expected] of Object.entries({
  upstash: ['works', 'works', 'works'],
  'plain-lua': ['works', 'works', 'works'],
  proxy: ['not offered', 'not offered', 'works'],
})) {
  serverTest(
    `check says which defaults hold on ${profile}`,
    async () => {
      assert.deepEqual(
        (await check()).defaults.map((row) => row.status),
        expected,
      );
      const { stdout } = await startCli(['check']).result;
      assert.match(
        stdout,
        new RegExp(`^With no option set:\\nNo write lands late or twice +${expected[0]}`, 'm'),
      );
    },
    { profile },
  );
}
