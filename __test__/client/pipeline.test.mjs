import assert from 'node:assert/strict';
import { redisPipeline } from 'seed-redis-native';
import { loseReply, pass, status, throttle } from '../support/faults.mjs';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

const increments = (count) => Array.from({ length: count }, () => ['INCR', 'n']);
const sizes = ({ requests }) => requests.map(({ commands }) => commands.length);
const counts = ({ ranCount, unconfirmedCount, unsentCount }) => [
  ranCount,
  unconfirmedCount,
  unsentCount,
];

onBothTransports('commands run in order, 1,000 to a request', async ({ gateway }) => {
  const progress = [];
  const entries = await redisPipeline(increments(2500), {
    onProgress: (step) => progress.push(step),
  });
  assert.deepEqual(
    entries,
    increments(2500).map((_, at) => ({ result: at + 1 })),
  );
  assert.deepEqual(sizes(gateway), [1000, 1000, 500]);
  assert.deepEqual(
    progress,
    [1000, 2000, 2500].map((done) => ({ done, total: 2500 })),
  );
});

serverTest(
  'a request stays under 1 MiB as sent, and a larger command goes alone',
  async ({ gateway }) => {
    const set = (quotes) => ['SET', 'k', '"'.repeat(quotes)];
    await redisPipeline([set(200_000), set(200_000), set(200_000), set(900_000), set(1)]);
    assert.deepEqual(sizes(gateway), [2, 1, 1, 1]);
  },
);

serverTest('no commands need no request', async ({ gateway }) => {
  assert.deepEqual([await redisPipeline([]), gateway.requests], [[], []]);
});

onBothTransports(
  'a request is repeated only if all its commands may be',
  async ({ redis, gateway }) => {
    const mixed = [
      ['SET', 'k', 1],
      ['INCR', 'n'],
    ];
    gateway.script(loseReply, pass, throttle('1'), pass, loseReply, loseReply);
    await redisPipeline([
      ['SET', 'k', 1],
      ['GET', 'k'],
    ]);
    await redisPipeline(mixed);
    assert.deepEqual(counts(await rejectionOf(redisPipeline(mixed))), [0, 2, 0]);
    assert.equal(await redis.run('GET', 'n'), '2');
    await redisPipeline([['EVAL', 'return 1', 0]], { idempotent: true });
    assert.equal(gateway.requests.length, 7);
  },
);

onBothTransports('a reply of the wrong length or shape is a failure', async ({ gateway }) => {
  gateway.script(...[[], [{}], { error: 'ERR no' }].map((body) => status(200, body)));
  for (const message of [
    /0 result\(s\) for 1 command/,
    /without a result/,
    /rejected by Upstash: ERR no/,
  ]) {
    await assert.rejects(redisPipeline([['GET', 'k']], { retries: 0 }), { message });
  }
});

for (const atomic of [false, true]) {
  onBothTransports(`a refused command does not stop the rest (atomic: ${atomic})`, async () => {
    const commands = [
      ['SET', 'k', 'text'],
      ['INCR', 'k'],
      ['GET', 'k'],
    ];
    const results = [
      { result: 'OK' },
      { error: 'ERR value is not an integer or out of range' },
      { result: 'text' },
    ];
    const message = /^Redis pipeline: command 1 \(INCR\) rejected by Upstash: ERR value/;
    await assert.rejects(redisPipeline(commands, { atomic, maxBytes: 1 }), {
      message,
      results,
      nonRetryable: true,
    });
    assert.deepEqual(await redisPipeline(commands, { atomic, keepErrors: true }), results);
  });
}

onBothTransports(
  'a failure midway tells what ran, what may have, and what was not sent',
  async ({ gateway }) => {
    gateway.script(pass, loseReply);
    const lost = await rejectionOf(redisPipeline(increments(2500)));
    assert.deepEqual(
      [counts(lost), lost.results.at(-1), lost.nonRetryable],
      [[1000, 1000, 500], { result: 1000 }, true],
    );

    gateway.script(pass, throttle('1'));
    assert.deepEqual(
      counts(await rejectionOf(redisPipeline(increments(2500), { retries: 0 }))),
      [1000, 0, 1500],
    );

    gateway.script(loseReply, throttle('1'));
    assert.deepEqual(
      counts(await rejectionOf(redisPipeline([['DEL', 'n']], { retries: 1 }))),
      [0, 1, 0],
    );
  },
);

serverTest('an atomic pipeline is one transaction, however long', async ({ redis, gateway }) => {
  await redisPipeline(increments(1500), { atomic: true });
  assert.deepEqual([gateway.requests[0].path, sizes(gateway)], ['/multi-exec', [1500]]);
  await assert.rejects(redisPipeline([['INCR', 'n'], ['NOSUCH']], { atomic: true }), /EXECABORT/);
  assert.equal(await redis.run('GET', 'n'), '1500');
});

serverTest('an exception from onProgress tells what ran, and forbids a second run', async () => {
  const exception = new Error('stop');
  const onProgress = () => {
    throw exception;
  };
  assert.equal(await rejectionOf(redisPipeline(increments(1001), { onProgress })), exception);
  assert.deepEqual([counts(exception), exception.nonRetryable], [[1000, 0, 1], true]);
});

serverTest('commands that met a 401 did not run', async ({ gateway }) => {
  gateway.script(status(401));
  assert.deepEqual(counts(await rejectionOf(redisPipeline(increments(2)))), [0, 0, 2]);
});
