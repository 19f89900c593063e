// The faults that seeder.mjs meets, and what a whole run of it leaves in Redis.
import assert from 'node:assert/strict';
import {
  late,
  loseReply,
  pass,
  reset,
  stall,
  status,
  tearBody,
  throttle,
} from '../support/faults.mjs';

export const FAULTS = {
  'a 503': () => status(503),
  'a 429': () => throttle('1'),
  'a reset': () => reset,
  'a stall': () => stall,
  'a lost reply': () => loseReply,
  'a torn reply': () => tearBody,
  'a late request': () => late(status(504)),
};

/**
 * The first request of each of the seeder's steps meets a fault from `makeFault`. Gives a function
 * that lands the late requests, and gives the number of faults.
 */
export function failEachStep(gateway, makeFault) {
  const faults = new Map();
  gateway.otherwise = ({ commands }) => {
    const step = String(commands.flat().filter((word) => /^(parent|child):|^complete$/.test(word)));
    if (step === '' || faults.has(step)) return pass;
    return faults.set(step, makeFault()).get(step);
  };
  return async () => {
    for (const fault of faults.values()) await fault.land?.();
    return faults.size;
  };
}

export async function assertWholeRun(redis) {
  for (const name of ['parent', 'child']) {
    assert.deepEqual(await redis.run('MGET', `${name}:state`, `${name}:runs`), ['complete', '1']);
    assert.deepEqual(await redis.run('LRANGE', `${name}:alerts`, 0, -1), ['{"type":"storm"}']);
  }
}
