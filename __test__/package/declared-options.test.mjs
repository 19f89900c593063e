// The options in index.d.ts are those that Rust takes. Rust lists them when it meets an unknown one.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as lib from 'seed-redis-native';
import { root } from '../../scripts/run.mjs';
import { serverTest } from '../support/harness.mjs';

const UNKNOWN = { noSuchOption: 1 };
const job = () => 1;

/** For each function: the arguments before its options. */
const TOP_LEVEL = {
  configure: [],
  createClient: [],
  redisPipeline: [[]],
  writeExtraKey: ['k', 1, 60, null],
  writeExtraKeys: [[]],
  atomicPublish: ['k', 1, null, null],
  writeSeedMeta: ['k', 1, null, null, null, null],
  writeExtraKeyWithMeta: ['k', 1, 60, 1, null, null, null],
  writeFreshnessMetadata: ['d', 'r', 1, null, null, null, null, null],
  extendExistingTtl: [['k'], 60],
  acquireLock: ['d', 'run', 1],
  acquireLockSafely: ['d', 'run', 1],
  releaseLock: ['d', 'run'],
  withLock: ['d', job],
  readCanonicalValue: ['k'],
  readExistingSeedMeta: ['d', 'r'],
  readCanonicalEnvelopeMeta: ['k'],
  readSeedSnapshot: ['k'],
  wrapFetch: [fetch],
};
const OF_A_CLIENT = {
  command: [['PING']],
  get: ['k'],
  set: ['k', 1],
  update: ['k', job],
  getMany: [[]],
  setMany: [[]],
  deleteMany: [[]],
  pipe: [[]],
  restore: [[]],
  getBytes: ['k'],
  setBytes: ['k', Buffer.of()],
  entries: ['k'],
};

serverTest('each function declares the options that it takes', async ({ t, logs, gateway }) => {
  const client = lib.createClient();
  /** The list is in an error, or in the log of a helper that only warns. */
  async function optionsOf(call) {
    logs.length = 0;
    const message = await (async () => (await call())?.next?.())().then(() => logs.join(), String);
    return [...new Set(/the options are ([\w, ]+)/.exec(message)[1].split(', '))];
  }
  const rows = [];
  for (const [owner, type, functions] of [
    [lib, 'typeof lib', TOP_LEVEL],
    [client, 'lib.Client', OF_A_CLIENT],
  ]) {
    for (const [name, args] of Object.entries(functions)) {
      rows.push([
        `Parameters<(${type})['${name}']>[${args.length}]`,
        await optionsOf(() => owner[name](...args, UNKNOWN)),
      ]);
    }
  }
  for (const name of ['scan', 'dump']) {
    rows.push(['lib.ScanFilter & lib.CallOptions', await optionsOf(() => client[name](UNKNOWN))]);
  }
  // Its URL and token are arguments, and not options.
  const ofCommand = await optionsOf(() =>
    lib.redisCommand(gateway.url, gateway.token, ['PING'], UNKNOWN),
  );
  rows.push(['Parameters<typeof lib.redisCommand>[3] & lib.Credentials', ofCommand]);

  mkdirSync(join(root, 'target'), { recursive: true });
  const folder = mkdtempSync(join(root, 'target', 'options-'));
  t.after(() => rmSync(folder, { recursive: true }));
  // An object literal must have every key of a `Record`, and no other.
  const checks = rows.map(
    ([type, names]) =>
      `({ ${names.map((name) => `${name}: 1`)} }) satisfies Record<keyof NonNullable<${type}>, 1>;`,
  );
  writeFileSync(
    join(folder, 'check.mts'),
    ["import type * as lib from 'seed-redis-native';", ...checks].join('\n'),
  );
  const tsc = `npx tsc --ignoreConfig --strict --noEmit --module nodenext --types node ${folder}/check.mts`;
  const { status, stdout } = spawnSync(tsc, { shell: true, cwd: root, encoding: 'utf8' });
  assert.deepEqual([stdout, status], ['', 0]);
});
