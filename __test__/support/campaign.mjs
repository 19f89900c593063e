// Many overlapping calls against a gateway that fails one request in five, with every command that
// reaches Redis on record. The seed fixes the calls and the faults, though not how they interleave.
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import * as seedRedis from 'seed-redis-native';
import {
  delay,
  landAfter,
  loseReply,
  pass,
  reset,
  stall,
  status,
  tearBody,
  throttle,
} from './faults.mjs';
import { environmentFor, startGateway } from './gateway.mjs';
import { seededRandom } from '../../lib/testing/random.js';
import { startRedis } from './redis.mjs';

const FAULTS = [status(503), throttle('0.002'), reset, loseReply, tearBody, stall];
/** Each is run after the client has given it up, or has been told that it failed. */
const LATE_FAULTS = [landAfter(200), landAfter(30, status(504)), landAfter(10, reset)];
const HEDGE_AFTER_MS = 20;
const SETTINGS = { logger: false, timeoutMs: 150, baseDelayMs: 2 };
const LONGEST_CALL_MS = 60_000;

/**
 * Counts what Redis really ran, inside scripts too, and notes each write that replaced a later
 * call's. `caughtUp()` resolves once all that has run is counted.
 */
async function watch(redis, keys, violations) {
  const [runs, newest] = [new Map(), new Map()];
  const monitor = connect(redis.path);
  const lines = createInterface({ input: monitor });
  monitor.write('MONITOR\r\n');
  await once(lines, 'line');
  lines.on('line', (line) => {
    const [, name, key, call] =
      /^[^"]+"(\w+)" "([^"]+)"(?: ".*?recordCount\\":(\d+))?/.exec(line.slice(0, 200)) ?? [];
    if (name === 'ECHO') lines.emit('echo');
    if (name === 'INCR' || name === 'LPUSH') runs.set(key, (runs.get(key) ?? 0) + 1);
    if (name === 'SET' && keys.has(key)) {
      if (Number(call) < newest.get(key)) violations.push(`out of order: call ${call} on ${key}`);
      newest.set(key, Number(call));
      runs.set(`${key}=${call}`, (runs.get(`${key}=${call}`) ?? 0) + 1);
    }
  });
  const caughtUp = () => Promise.all([once(lines, 'echo'), redis.run('ECHO', 'end')]);
  return { runs, caughtUp, stop: () => monitor.destroy() };
}

/** `sabotage` may replace helpers, to show that the campaign notices. */
export async function runCampaign({
  calls,
  seed,
  hedging,
  late,
  sabotage,
  lanes = 32,
  ...settings
}) {
  const violations = [];
  const allKeys = Array.from({ length: 1.5 * lanes }, (_, at) => `key:${at}`);
  const redis = await startRedis();
  const watched = await watch(redis, new Set(allKeys), violations);
  const gateway = await startGateway(redis, { record: false });
  const [random, weather] = [seededRandom(seed), seededRandom(seed + 1)];
  const counts = { requests: 0, faults: 0, resolved: 0, rejected: 0 };
  gateway.otherwise = () => {
    counts.requests += 1;
    const roll = weather.below(20);
    if (roll >= 4) return roll === 4 ? delay(2 * HEDGE_AFTER_MS) : pass;
    counts.faults += 1;
    return weather.pick(late ? [...FAULTS, ...LATE_FAULTS] : FAULTS);
  };
  const lib = { ...seedRedis, ...sabotage?.(gateway) };
  Object.assign(process.env, environmentFor(gateway));
  const { autoPipeline, exactlyOnce } = settings;
  const hedgeAfterMs = hedging ? HEDGE_AFTER_MS : undefined;
  lib.configure({ ...SETTINGS, hedgeAfterMs, autoPipeline, exactlyOnce });
  await redis.run('SET', 'present', 1);

  const acknowledged = new Map();
  /** What must have run, by its name in `watched.runs`. */
  const expected = [];
  function acknowledge(keys, call) {
    for (const key of keys) {
      expected.push(`${key}=${call}`);
      acknowledged.set(key, Math.max(call, acknowledged.get(key) ?? 0));
    }
  }
  async function count(key, send) {
    const { result } = [await send(key)].flat().at(-1);
    expected.push(key);
    if (result !== 1) violations.push(`ran twice: ${key} gave ${result}`);
  }

  const { url, token } = gateway;
  const operations = [
    ({ key, data, call, options }) =>
      lib.writeExtraKey(key, data, 9000, null, options).then(() => acknowledge([key], call)),
    ({ key, data, call, options }) =>
      lib.atomicPublish(key, data, null, 9000, options).then(() => acknowledge([key], call)),
    ({ key, call }) =>
      lib.writeSeedMeta('data', call, key).then((ok) => ok && acknowledge([key], call)),
    async ({ key, data, call, options }) => {
      const keys = [key, random.pick(allKeys), random.pick(allKeys)];
      const entries = keys.map((each) => ({ key: each, data, ttl: 9000 }));
      await lib.writeExtraKeys(entries, { ...options, maxBytes: 120 }).catch((error) => {
        acknowledge(error.writtenKeys ?? [], call);
        throw error;
      });
      acknowledge(keys, call);
    },
    ({ call, options }) =>
      count(`counter:${call}`, (key) => lib.redisCommand(url, token, ['INCR', key], options)),
    ({ call, options }) =>
      count(`list:${call}`, (key) =>
        lib.redisPipeline(
          [
            ['GET', 'present'],
            ['LPUSH', key, 1],
          ],
          options,
        ),
      ),
    async ({ call, options }) => {
      const extended = await lib.extendExistingTtl(['present', 'absent'], 9000, {
        ...options,
        neverShorten: call % 2 === 0,
      });
      if (extended) violations.push(`extended a missing key: call ${call}`);
    },
    async ({ key, call, options }) => {
      const atLeast = acknowledged.get(key);
      const value = await lib.readSeedSnapshot(key, { ...options, strict: true });
      if ((value?.recordCount ?? 0) < atLeast)
        violations.push(`stale read: call ${call} on ${key}`);
    },
  ];

  function makeCall(call) {
    const limits = [() => ({ deadlineMs: 30 }), () => ({ signal: AbortSignal.timeout(30) })];
    const options = limits[random.below(20)]?.() ?? {};
    return random.pick(operations)({
      key: random.pick(allKeys),
      data: { recordCount: call },
      call,
      options,
    });
  }
  let made = 0;
  async function keepCalling() {
    while (made < calls) {
      const call = (made += 1);
      const watchdog = new AbortController();
      await Promise.race([
        makeCall(call).then(
          () => (counts.resolved += 1),
          (error) => {
            counts.rejected += 1;
            if (!(error.attempts > 0 || error.name === 'TimeoutError')) violations.push(`${error}`);
          },
        ),
        sleep(LONGEST_CALL_MS, null, watchdog).then(() =>
          violations.push(`unsettled: call ${call}`),
        ),
      ]);
      watchdog.abort('settled');
    }
  }
  await Promise.all(Array.from({ length: lanes }, keepCalling));
  // Lets late requests, and the slower copies of hedged writes, do their worst.
  await sleep(3 * SETTINGS.timeoutMs);
  await watched.caughtUp();

  for (const name of expected) if (!watched.runs.has(name)) violations.push(`lost: ${name}`);
  for (const [name, runs] of watched.runs) {
    // Without `exactlyOnce`, a plain SET may be repeated.
    if (runs > 1 && (exactlyOnce || !name.includes('='))) violations.push(`ran twice: ${name}`);
  }
  for (const [key, call] of acknowledged) {
    const stored = JSON.parse(await redis.run('GET', key));
    if (!(stored?.recordCount >= call)) violations.push(`lost: call ${call} on ${key}`);
  }
  watched.stop();
  gateway.stop();
  redis.stop();
  return { ...counts, violations };
}
