// How a contestant's process measures itself.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** From /proc, because `maxRSS` starts at the size of the parent process. */
export function peakMegabytes() {
  const [, kibibytes] = /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8')) ?? [];
  return (Number(kibibytes) * 1024) / 1e6;
}

/**
 * Times and CPU are for one of `repeats` turns. CPU is that of all threads.
 * @param {() => unknown} work
 */
export async function measure(work, repeats = 1) {
  const [cpuBefore, before] = [process.cpuUsage(), performance.now()];
  for (let turn = 0; turn < repeats; turn += 1) await work();
  const ms = (performance.now() - before) / repeats;
  const { user, system } = process.cpuUsage(cpuBefore);
  return { ms, cpuMs: (user + system) / 1000 / repeats, peakMb: peakMegabytes() };
}

/** The longest gap between the ticks of a 1 ms timer. @param {() => unknown} work */
export async function longestStall(work) {
  let [last, stallMs] = [performance.now(), 0];
  const timer = setInterval(() => {
    stallMs = Math.max(stallMs, performance.now() - last);
    last = performance.now();
  }, 1);
  await sleep(2);
  await work();
  await sleep(2);
  clearInterval(timer);
  return stallMs;
}

/**
 * @template Item
 * @param {number} lanes
 * @param {Item[]} items
 * @param {(item: Item) => unknown} work
 */
export async function inLanes(lanes, items, work) {
  const queue = items.values();
  const lane = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}
