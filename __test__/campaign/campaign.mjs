// Many overlapping calls against a gateway that fails one request in five, with every command that
// reaches Redis on record. The seed fixes the calls and the faults, though not how they interleave.
import { setTimeout as sleep } from 'node:timers/promises';
import * as seedRedis from 'seed-redis-native';
import {
  delay,
  loseReply,
  pass,
  reset,
  stall,
  status,
  tearBody,
  throttle,
} from '../support/faults.mjs';
import { environmentFor, startGateway } from '../support/gateway.mjs';
import { seededRandom } from '../support/random.mjs';
import { startRedis } from '../support/redis.mjs';

const CALLS_AT_ONCE = 32;
const KEYS = Array.from({ length: 48 }, (_, at) => `key:${at}`);
const FAULTS = [status(503), throttle('0.002'), reset, loseReply, tearBody, stall];
const HEDGE_AFTER_MS = 20;
const SETTINGS = { logger: false, timeoutMs: 150, baseDelayMs: 2 };
const LONGEST_CALL_MS = 60_000;

/** Counts what Redis really ran, and notes each write that replaced a later call's. */
function watch(redis, violations) {
  const [runs, newest] = [new Map(), new Map()];
  function run(...words) {
    const [name, key, value] = words;
    if (name === 'INCR' || name === 'LPUSH') runs.set(key, (runs.get(key) ?? 0) + 1);
    if (name === 'SET' && KEYS.includes(key)) {
      const call = JSON.parse(value).recordCount;
      if (call < newest.get(key)) violations.push(`out of order: call ${call} on ${key}`);
      newest.set(key, call);
      runs.set(`${key}=${call}`, 1);
    }
    return redis.run(...words);
  }
  return { run, runsOf: (name) => runs.get(name) ?? 0 };
}

/** `sabotage` may replace helpers, to show that the campaign notices. */
export async function runCampaign({ calls, seed, hedging, sabotage }) {
  const violations = [];
  const redis = await startRedis();
  const watched = watch(redis, violations);
  const gateway = await startGateway(watched, { record: false });
  const [random, weather] = [seededRandom(seed), seededRandom(seed + 1)];
  const counts = { requests: 0, faults: 0, resolved: 0, rejected: 0 };
  gateway.otherwise = () => {
    counts.requests += 1;
    const roll = weather.below(20);
    if (roll >= 4) return roll === 4 ? delay(2 * HEDGE_AFTER_MS) : pass;
    counts.faults += 1;
    return weather.pick(FAULTS);
  };
  const lib = { ...seedRedis, ...sabotage?.(gateway) };
  Object.assign(process.env, environmentFor(gateway));
  lib.configure({ ...SETTINGS, hedgeAfterMs: hedging ? HEDGE_AFTER_MS : undefined });
  await redis.run('SET', 'present', 1);

  const acknowledged = new Map();
  function acknowledge(keys, call) {
    for (const key of keys) {
      if (!watched.runsOf(`${key}=${call}`)) violations.push(`lost: call ${call} on ${key}`);
      acknowledged.set(key, Math.max(call, acknowledged.get(key) ?? 0));
    }
  }
  const counters = [];
  async function count(key, send) {
    counters.push(key);
    await send(key);
    if (!watched.runsOf(key)) violations.push(`lost: ${key}`);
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
      const keys = [key, random.pick(KEYS), random.pick(KEYS)];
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
      key: random.pick(KEYS),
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
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, keepCalling));
  // Lets the slower copies of hedged writes do their worst.
  await sleep(2 * SETTINGS.timeoutMs);

  for (const key of counters) if (watched.runsOf(key) > 1) violations.push(`ran twice: ${key}`);
  for (const [key, call] of acknowledged) {
    const stored = JSON.parse(await redis.run('GET', key));
    if (!(stored?.recordCount >= call)) violations.push(`lost: call ${call} on ${key}`);
  }
  gateway.stop();
  redis.stop();
  return { ...counts, violations };
}
