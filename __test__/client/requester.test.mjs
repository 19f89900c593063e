// `@upstash/redis` and its libraries, sending through a client.
import assert from 'node:assert/strict';
import { Ratelimit } from '@upstash/ratelimit';
import { errors, Redis } from '@upstash/redis';
import { createClient } from 'seed-redis-native';
import { loseReply, pass, refuse, reset, status } from '../support/faults.mjs';
import { dataKeys, range, rejectionOf, serverTest, warningsIn } from '../support/harness.mjs';

const onUpstash = { profile: 'upstash' };
const ownClient = ({ url, token }) =>
  new Redis({ url, token, enableAutoPipelining: false, retry: { backoff: () => 1 } });
const limiterOn = (client) =>
  new Ratelimit({
    redis: new Redis(client.requester),
    limiter: Ratelimit.fixedWindow(3, '1000 d'),
    ephemeralCache: false,
    timeout: 0,
  });

serverTest('@upstash/redis gets retries, joining and exactlyOnce', async ({ gateway }) => {
  const sdk = new Redis(createClient({ exactlyOnce: true }).requester);
  gateway.script(loseReply);
  assert.deepEqual(
    await Promise.all([sdk.incr('n'), sdk.incr('n'), sdk.hset('h', { a: { b: 1 } })]),
    [1, 2, 1],
  );
  assert.ok(gateway.requests.length <= 4);
  gateway.script(loseReply, pass, loseReply);
  assert.deepEqual(await sdk.pipeline().incr('n').hgetall('h').exec(), [3, { a: { b: 1 } }]);
  assert.deepEqual(await sdk.multi().incr('n').get('n').exec(), [4, 4]);
  await assert.rejects(sdk.incr('h'), { name: 'UpstashError', message: /^WRONGTYPE/ });
  const [kept] = await sdk.pipeline().incr('h').exec({ keepErrors: true });
  assert.match(kept.error, /^WRONGTYPE/);
});

serverTest('@upstash/ratelimit loads its script and counts', async ({ gateway }) => {
  // Plain Redis refuses the flag with which Upstash's scripts begin.
  gateway.otherwise = ({ commands: sent }) => {
    for (const words of sent)
      if (/^eval$/i.test(words[0])) words[1] = words[1].replace(/^#!lua.*/, '');
    return pass;
  };
  gateway.script(status(429));
  const redis = new Redis(createClient().requester);
  const limit = new Ratelimit({
    redis,
    limiter: Ratelimit.fixedWindow(3, '1000 d'),
    ephemeralCache: false,
    timeout: 0,
  });
  const verdicts = await Promise.all(range(5, () => limit.limit('user')));
  assert.equal(verdicts.filter(({ success }) => success).length, 3);
});

const QUOTA = refuse('ERR max requests limit exceeded');
const keepErrors = { keepErrors: true };
/** Each is a use of the SDK, and the fault that its requests meet. */
const USES = {
  values: [
    async (sdk) => {
      const values = [{ a: [1, 'é'] }, 'text', '007', 2.5, true, null, '', '\u{1F6A2}'];
      for (const [at, value] of values.entries()) await sdk.set(`v${at}`, value, { ex: 600 });
      return sdk.mget(...range(values.length + 1, (at) => `v${at}`));
    },
  ],
  'a hash': [async (sdk) => [await sdk.hset('h', { a: { b: 1 } }), await sdk.hgetall('h')]],
  'a sorted set': [
    async (sdk) => [
      await sdk.zadd('z', { score: 1.5, member: 'a' }, { score: 2, member: { id: 1 } }),
      await sdk.zrange('z', 0, -1, { withScores: true }),
    ],
  ],
  'a list': [async (sdk) => [await sdk.rpush('l', 1, 'b'), await sdk.lpop('l', 5)]],
  'a scan': [(sdk) => sdk.scan(0, { match: 'text' })],
  'a script': [(sdk) => sdk.createScript('return {KEYS[1], ARGV[1], 3}').exec(['k'], ['a'])],
  'a pipeline': [(sdk) => sdk.pipeline().incr('n').get('n').hgetall('none').exec()],
  'a transaction': [(sdk) => sdk.multi().incr('n').get('n').exec()],
  'a wrong type': [(sdk) => sdk.lpush('text', 1)],
  'a wrong type in a pipeline': [(sdk) => sdk.pipeline().incr('n').incr('text').exec()],
  'a kept error': [(sdk) => sdk.pipeline().incr('text').incr('n').exec(keepErrors)],
  'a wrong type in a transaction': [(sdk) => sdk.multi().incr('n').incr('text').exec()],
  'an aborted transaction': [(sdk) => sdk.multi().incr('n').del().exec()],
  'a refused command': [(sdk) => sdk.incr('n'), QUOTA],
  'a refused pipeline': [(sdk) => sdk.pipeline().hgetall('h').incr('n').exec(), QUOTA],
  'a refused transaction': [(sdk) => sdk.multi().incr('n').exec(), QUOTA],
  'a bad token': [(sdk) => sdk.pipeline().get('k').exec(), refuse('Unauthorized', 401)],
  'no answer': [(sdk) => sdk.get('k'), reset],
};
const REASON = /WRONGTYPE|not an integer|EXECABORT|limit exceeded|Unauthorized|fetch failed/;

for (const exactlyOnce of [false, true]) {
  serverTest(
    `the SDK does on the requester what it does on its own client (exactlyOnce: ${exactlyOnce})`,
    async ({ redis, gateway }) => {
      for (const [name, [use, fault = pass]] of Object.entries(USES)) {
        gateway.otherwise = () => fault;
        const outcomeOn = async (sdk) => {
          await redis.run('FLUSHALL');
          await redis.run('SET', 'text', 'words');
          const outcome = await use(sdk).catch((error) => ({
            name: error.name,
            isTheirs: error instanceof errors.UpstashError,
            reason: error.message.match(REASON)[0],
          }));
          const keys = await dataKeys(redis);
          return [outcome, keys, await Promise.all(keys.map((key) => redis.run('DUMP', key)))];
        };
        const { requester } = createClient({ exactlyOnce, logger: false });
        assert.deepEqual(
          await outcomeOn(new Redis(requester)),
          await outcomeOn(ownClient(gateway)),
          name,
        );
      }
    },
    onUpstash,
  );
}

serverTest('the SDK differs on the requester as the docs list', async ({ redis, gateway }) => {
  const sdks = [ownClient(gateway), new Redis(createClient().requester)];
  const outcomes = async (faults, use) => {
    const seen = [];
    for (const sdk of sdks) {
      await redis.run('FLUSHALL');
      await redis.run('SET', 'big', '9007199254740992');
      const left = [...faults];
      gateway.otherwise = () => left.shift() ?? pass;
      seen.push(await use(sdk).catch((error) => error));
    }
    return seen;
  };

  const [gaveUp, retried] = await outcomes([status(503)], (sdk) => sdk.exists('big'));
  assert.deepEqual([gaveUp instanceof errors.UpstashError, retried], [true, 1]);
  const [twice, once] = await outcomes([loseReply], (sdk) => sdk.incr('n'));
  assert.deepEqual([twice, once], [2, 1]);
  const [, outage] = await outcomes(
    range(3, () => status(503)),
    (sdk) => sdk.get('k'),
  );
  assert.deepEqual([outage.name, outage.httpStatus], ['Error', 503]);
  assert.deepEqual(await outcomes([], (sdk) => sdk.incr('big')), [2 ** 53, 2n ** 53n + 1n]);

  const quoting = await outcomes([QUOTA], (sdk) => sdk.set('k', 'secret'));
  assert.deepEqual(
    quoting.map(({ message }) => message.includes('secret')),
    [true, false],
  );
  const kept = await outcomes([QUOTA], (sdk) => sdk.multi().incr('n').exec(keepErrors));
  assert.deepEqual(
    kept.map((error) => [error.name, error instanceof errors.UpstashError]),
    [
      ['UpstashError', true],
      ['UpstashError', false],
    ],
  );
  gateway.requests.length = 0;
  await outcomes([], (sdk) =>
    range(1001)
      .reduce((all) => all.get('k'), sdk.pipeline())
      .exec(),
  );
  assert.deepEqual(
    gateway.requests.map(({ commands }) => commands.length),
    [1001, 1000, 1],
  );
});

serverTest(
  "the SDK's sync token can be read, and set from another process's",
  async ({ gateway }) => {
    const sdk = new Redis(createClient().requester);
    const sentWith = async (token) => {
      sdk.readYourWritesSyncToken = token;
      await sdk.get('k');
      return gateway.requests.at(-1).headers['upstash-sync-token'];
    };
    assert.equal(sdk.readYourWritesSyncToken, '');
    gateway.script(async ({ run, send }) => {
      const [code, body] = await run();
      send(code, body, { 'Upstash-Sync-Token': 'ours' });
    });
    await sdk.set('k', 1);
    assert.equal(sdk.readYourWritesSyncToken, 'ours');
    assert.equal(await sentWith(undefined), 'ours');
    assert.equal(await sentWith(' theirs\n'), 'theirs');
    await assert.rejects(sentWith('a\nb'), { name: 'TypeError', message: /sync token cannot be/ });

    process.env.UPSTASH_REDIS_REST_TOKEN = '';
    assert.equal(sdk.readYourWritesSyncToken, '');
    assert.match((await rejectionOf(sdk.get('k'))).message, /^Missing UPSTASH/);
  },
);

serverTest(
  '@upstash/ratelimit outlasts a lost reply once this process has sent its script',
  async ({ gateway }) => {
    const limiter = limiterOn(createClient({ exactlyOnce: true, logger: false }));
    const remaining = async () => (await limiter.limit('user')).remaining;
    assert.equal(await remaining(), 2);
    gateway.script(reset, loseReply);
    assert.deepEqual([await remaining(), await remaining()], [1, 0]);
  },
  onUpstash,
);

serverTest('a script that only Redis has is not sent again', async ({ redis, gateway, logs }) => {
  const hash = await redis.run('SCRIPT', 'LOAD', 'return redis.call("INCR", KEYS[1])');
  const logger = { ...console, warn: (line) => logs.push(line) };
  const sdk = new Redis(createClient({ exactlyOnce: true, logger }).requester);
  gateway.script(loseReply);
  await assert.rejects(sdk.evalsha(hash, ['n'], []), { mayHaveRun: true });
  assert.deepEqual([await redis.run('GET', 'n'), warningsIn(logs).length], ['1', 1]);
});
