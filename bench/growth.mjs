// Pushes the package well past real use, and fails if time or memory grows faster than the work.
// usage: npm run bench:growth
import { join } from 'node:path';
import { root } from '../scripts/run.mjs';
import { startServer } from './server.mjs';
import { markdownTable, median, rounded } from './table.mjs';
import { keysOf, valueOf } from './values.mjs';

/** Ten times the work may cost this many times as much, which leaves room for noise. */
const LINEAR = 15;
const FLAT = 1.05;
/** Below this, added memory is the allocator's rounding. */
const NOTICEABLE_MB = 2;

const server = await startServer();
/** @type {string[][]} */
const lines = [];

/**
 * @param {string} name one of growth-cases.mjs
 * @param {number} size
 * @param {{ limit?: string, flags?: string[], seconds?: number }} [caps] for `ulimit` and for Node
 */
async function runCase(name, size, { limit, flags = [], seconds = 60 } = {}) {
  console.error(name, size);
  const capped = limit ? ['sh', '-c', `ulimit ${limit} && exec "$@"`, 'sh'] : [];
  const script = [join(root, 'bench/growth-cases.mjs'), name, String(size)];
  const figures = await server.runClient(
    [...capped, process.execPath, ...flags, ...script],
    seconds * 1000,
  );
  if (!figures) throw new Error(`${name} took over ${seconds} s`);
  return figures;
}

/** @param {string} title @param {string} result @param {boolean} holds */
function report(title, result, holds) {
  lines.push([title, holds ? result : `FAILED: ${result}`]);
  if (!holds) process.exitCode = 1;
}

/**
 * @param {string} title
 * @param {string} name
 * @param {number} size real use
 * @param {(size: number) => string[]} [stored] keys and values to store first
 */
async function tenfold(title, name, size, stored) {
  const medians = async (/** @type {number} */ each) => {
    await server.reset();
    if (stored) await server.redis.runExactly(['MSET', ...stored(each)]);
    const runs = [];
    while (runs.length < 5) runs.push(await runCase(name, each));
    return [median(runs.map(({ ms }) => ms)), median(runs.map(({ addedMb }) => addedMb))];
  };
  const [[ms, mb], [tenfoldMs, tenfoldMb]] = [await medians(size), await medians(10 * size)];
  report(
    title,
    `${rounded(ms)} → ${rounded(tenfoldMs)} ms, ${rounded(mb)} → ${rounded(tenfoldMb)} MB added`,
    tenfoldMs <= LINEAR * ms && tenfoldMb <= LINEAR * Math.max(mb, NOTICEABLE_MB),
  );
}

await tenfold('A write, 3 → 30 MB', 'write', 3e6);
await tenfold('A read, 3 → 30 MB', 'read', 3e6, (bytes) => [
  'key:0',
  JSON.stringify(valueOf(bytes)),
]);
await tenfold('`extendExistingTtl`, 2,000 → 20,000 keys', 'extend', 2000, (count) =>
  keysOf(count).flatMap((key) => [key, '1']),
);
await tenfold('`writeExtraKeys`, 256 → 2,560 keys of 12 KB', 'batch', 256);

await server.reset('distant');
let [open, mostOpen] = [0, 0];
server.gateway.listener.on('connection', (socket) => {
  mostOpen = Math.max(mostOpen, (open += 1));
  socket.on('close', () => (open -= 1));
});
const burst = await runCase('burst', 10_000, { limit: '-n 1024' });
const written = /** @type {unknown[]} */ (await server.redis.runExactly(['KEYS', 'key:*'])).length;
report(
  '10,000 writes at once, with 1,024 open files, a 1 s timeout and no retries',
  `${rounded(written)} written in ${rounded(burst.ms)} ms, on at most ${mostOpen} connections`,
  written === 10_000,
);

await server.reset('flaky');
// Left to itself, V8 widens its heap and puts off collections, which would pass for a leak.
const steadyHeap = { flags: ['--max-semi-space-size=4', '--expose-gc'], seconds: 900 };
const early = await runCase('endurance', 100_000, steadyHeap);
const late = await runCase('endurance', 500_000, steadyHeap);
const unsteady = await runCase('endurance', 500_000, { seconds: 900 });
report(
  '100,000 → 500,000 calls, while 5% of requests fail',
  `a peak of ${rounded(early.peakMb)} → ${rounded(late.peakMb)} MB (with V8's defaults: ${rounded(unsteady.peakMb)} MB)`,
  late.peakMb <= FLAT * early.peakMb,
);

await server.reset('endless');
const endless = await runCase('endless', 0, { limit: '-d 1000000', seconds: 30 });
report(
  'An endless reply, with 1 GB of memory and 30 s allowed',
  `refused after ${rounded(endless.ms)} ms, at a peak of ${rounded(endless.peakMb)} MB`,
  endless.addedMb < 2 * 256,
);

await server.stop();
console.log(markdownTable(['Work', 'Result'], lines));
