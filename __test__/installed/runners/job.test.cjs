// A user's test file. try-runners.mjs runs it under Jest and Vitest, on the installed package.
/* global afterAll, afterEach, beforeAll, expect, jest, test, vi */
const isVitest = typeof vi !== 'undefined';
const runner = isVitest ? vi : jest;

if (process.env.TIMERS === 'fake') runner.useFakeTimers();
const { createClient, isRedisError } = require('seed-redis-native');
const { startDatabase } = require('seed-redis-native/testing');

let database;
beforeAll(async () => Object.assign(process.env, (database = await startDatabase()).env));
afterAll(() => database.stop());
afterEach(() => runner.restoreAllMocks());

test('calls settle, and those made together share a request', async () => {
  const redis = createClient();
  await Promise.all([redis.set('a', 1), redis.set('b', 2)]);
  expect(redis.stats().requests).toBe(1);
});

test('results and errors are of this realm', async () => {
  const redis = createClient();
  const ports = [{ id: 'santos' }];
  expect(await redis.withLock('job', () => redis.update('ports', () => ports))).toStrictEqual({
    acquired: true,
    value: ports,
  });
  expect(await redis.getMany(['ports', 'none'])).toStrictEqual([ports, null]);
  expect(await redis.command(['MGET', 'ports'], { bytes: true })).toStrictEqual({
    result: [Buffer.from(JSON.stringify(ports))],
  });

  const error = await redis.pipeline([['INCR', 'ports']]).catch((reason) => reason);
  expect([error instanceof Error, isRedisError(error)]).toStrictEqual([true, true]);
  expect(error.results).toStrictEqual([{ error: expect.stringContaining('not an integer') }]);
});

test('fake timers get past a retry, once they advance by themselves', async () => {
  runner.useFakeTimers();
  runner.setTimerTickMode(isVitest ? 'nextTimerAsync' : { mode: 'nextAsync' });
  const redis = createClient({ transport: 'fetch', baseDelayMs: 60_000 });
  const stub = runner.spyOn(globalThis, 'fetch');
  for (let round = 0; round < 50; round += 1) {
    stub.mockResolvedValueOnce(new Response('', { status: 503 }));
    stub.mockResolvedValueOnce(Response.json({ result: '7' }));
    expect(await redis.get('k')).toBe(7);
  }
});

test('calls settle after real timers are back', async () => {
  runner.useRealTimers();
  expect(await createClient().get('a')).toBe(1);
});
