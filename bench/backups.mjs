// The workloads on hashes: a copy of many small ones, and the command line on one of 100 MB.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { folderOf } from './builds.mjs';
import { measure } from './meter.mjs';

/** @typedef {import('./workloads.mjs').Workload} Workload */

const COUNT = 100_000;
const SMALL_HASHES = `for at = 1, ${COUNT} do
  redis.call('HSET', 'old:' .. at, 'id', at, 'name', 'Port number ' .. at, 'country', 'Brazil', 'calls', at % 97, 'seenAt', 1790000000000 + at)
end`;
const LARGE_HASH = `for at = 1, ${COUNT} do redis.call('HSET', 'old:hash', 'field:' .. at, ARGV[1]) end`;
const PRINT_PEAK = `import { peakMegabytes } from '${new URL('meter.mjs', import.meta.url)}';
  process.on('exit', () => console.log(peakMegabytes()));`;

/** @param {string} contestant @param {string[]} args */
function peakOfCommand(contestant, ...args) {
  const preload = `--import=data:text/javascript,${encodeURIComponent(PRINT_PEAK)}`;
  const words = [preload, join(folderOf(contestant), 'lib/cli/main.js'), ...args];
  return Number(execFileSync(process.execPath, words, { encoding: 'utf8', stdio: 'pipe' }));
}

/** @satisfies {Record<string, Workload>} */
export const backups = {
  copyHashes: {
    bytes: 0,
    keys: () => [],
    weather: 'distant',
    prepare: (redis) => redis.runExactly(['EVAL', SMALL_HASHES, 0]),
    async run(connect) {
      const { copy, copyHashes = copy } = await connect();
      return measure(() => copyHashes?.('old:*', (key) => key.replace('old', 'key')));
    },
    async check(redis) {
      const same = `for at = 1, ${COUNT} do
        if table.concat(redis.call('HGETALL', 'old:' .. at)) ~= table.concat(redis.call('HGETALL', 'key:' .. at)) then return at end
      end`;
      assert.equal(await redis.runExactly(['EVAL', same, 0]), null);
    },
  },
  largeHash: {
    bytes: 1000,
    keys: () => [],
    prepare: (redis, value) => redis.runExactly(['EVAL', LARGE_HASH, 0, value]),
    async run(_, __, ___, contestant) {
      const folder = mkdtempSync(join(tmpdir(), 'bench-'));
      const file = join(folder, 'backup');
      try {
        return {
          dumpMb: peakOfCommand(contestant, 'dump', '--prefix=old:', file),
          restoreMb: peakOfCommand(contestant, 'restore', '--prefix=new:', file),
          verifyMb: peakOfCommand(contestant, 'verify', '--prefix=new:', file),
        };
      } finally {
        rmSync(folder, { recursive: true });
      }
    },
    check: async (redis) =>
      assert.equal(await redis.runExactly(['HLEN', 'new:hash']), String(COUNT)),
  },
};
