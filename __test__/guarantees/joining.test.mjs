// autoPipeline
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { gate, loseReply, pass, refuseSome, status } from '../support/faults.mjs';
import {
  commandOn,
  commands,
  namesSent,
  onBothTransports,
  range,
  rejectionOf,
  serverTest,
} from '../support/harness.mjs';

const write = (key, data = 1, options = {}) => lib.writeExtraKey(key, data, 60, null, options);
const sizes = ({ requests }) => requests.map((request) => request.commands.length);
const joinedTest = (name, body, options) =>
  onBothTransports(
    name,
    (context) => (lib.configure({ autoPipeline: true }), body(context)),
    options,
  );

joinedTest(
  'calls of one tick share a request, and a lone call is sent as ever',
  async ({ redis, gateway }) => {
    await redis.run('SET', 'old', '[7]');
    const outcomes = await Promise.all([
      write('a'),
      lib.readCanonicalValue('old'),
      lib.extendExistingTtl('old'),
      lib.writeSeedMeta('a', 1),
      commandOn(gateway)('EXISTS old'),
      lib.redisPipeline(commands('SET b 2', 'GET b')),
    ]);
    assert.deepEqual(outcomes, [
      undefined,
      [7],
      true,
      true,
      { result: 1 },
      [{ result: 'OK' }, { result: '2' }],
    ]);
    await lib.readCanonicalValue('a');
    await Promise.all([
      write('c', 1, { autoPipeline: false }),
      write('d', 1, { autoPipeline: false }),
    ]);
    assert.deepEqual(
      gateway.requests.map(({ path }) => path),
      ['/pipeline', '/get/a', '/', '/'],
    );
  },
);

joinedTest('calls that were answered together go on together', async ({ gateway }) => {
  await Promise.all(
    range(64, async (lane) => {
      for (let round = 0; round < 10; round += 1) await write(`k${lane}:${round}`);
    }),
  );
  assert.deepEqual(sizes(gateway), Array(10).fill(64));
});

joinedTest(
  'a refused command fails only its call, as it would alone',
  async ({ redis, gateway }) => {
    await redis.run('RPUSH', 'list', 1);
    const refused = () => rejectionOf(commandOn(gateway)('GET list'));
    const [joined, read] = await Promise.all([
      refused(),
      lib.readCanonicalValue('list'),
      write('k'),
    ]);
    const alone = await refused();
    assert.deepEqual([{ ...joined }, joined.message, read], [{ ...alone }, alone.message, null]);
    assert.deepEqual([sizes(gateway), await redis.run('GET', 'k')], [[3, 1], '1']);
  },
);

joinedTest(
  'after a lost reply a SET is retried, and its neighbour INCR is not',
  async ({ redis, gateway }) => {
    gateway.script(loseReply);
    const [, error] = await Promise.all([write('k'), rejectionOf(commandOn(gateway)('INCR n'))]);
    assert.deepEqual([error.message, error.mayHaveRun], ['fetch failed', true]);
    assert.deepEqual([namesSent(gateway), await redis.run('GET', 'n')], [['SET INCR', 'SET'], '1']);
  },
);

joinedTest(
  'a call that ends early spares the rest, and cannot undo a later write',
  async ({ redis, gateway }) => {
    const [held, controller] = [gate(), new AbortController()];
    gateway.script(held);
    const early = [
      { signal: controller.signal },
      { deadlineMs: 500 },
      { timeoutMs: 500, retries: 0 },
    ];
    const [errors, patient] = [
      early.map((options, at) => rejectionOf(write(`k${at}`, 'old', options))),
      write('k'),
    ];
    await held.arrived;
    controller.abort();
    assert.deepEqual(
      (await Promise.all(errors)).map(({ name }) => name),
      ['AbortError', 'TimeoutError', 'TimeoutError'],
    );
    const later = range(3, (at) => write(`k${at}`, 'new'));
    await lib.readCanonicalValue('k', { autoPipeline: false });
    held.release();
    await Promise.all([patient, ...later]);
    assert.deepEqual(await redis.run('MGET', 'k', 'k0', 'k1', 'k2'), [
      '1',
      '"new"',
      '"new"',
      '"new"',
    ]);
  },
);

joinedTest(
  'commands on one key share a request, and keep their order',
  async ({ redis, gateway }) => {
    const items = range(1500, String);
    gateway.script(status(429));
    await Promise.all(items.map((item) => commandOn(gateway)(['RPUSH', 'q', item])));
    assert.deepEqual(await redis.run('LRANGE', 'q', 0, -1), items);
    assert.ok(gateway.requests.length < 50, `${gateway.requests.length} requests`);

    gateway.script(refuseSome((_, at) => at === 0, 'LOADING Redis is loading'));
    await Promise.all(['SET k 1', 'SET k 2'].map((line) => commandOn(gateway)(line)));
    gateway.script(status(503));
    await Promise.all([write('a', 1), commandOn(gateway)('SET a 2'), write('b', 1), write('b', 2)]);
    assert.deepEqual(await redis.run('MGET', 'k', 'a', 'b'), ['2', '2', '2']);
  },
);

joinedTest('two tokens never share a request', async ({ gateway }) => {
  const other = rejectionOf(write('c', 1, { url: gateway.url, token: 'another-token' }));
  await Promise.all([write('a'), write('b')]);
  assert.equal((await other).httpStatus, 401);
  assert.deepEqual(sizes(gateway).toSorted(), [1, 2]);
});

joinedTest(
  'a joined request stays within the limits',
  async ({ redis }) => {
    lib.configure({ retries: 0, logger: false });
    await Promise.all(range(2100, (at) => write(`k${at}`, 'x'.repeat(at < 40 ? 100_000 : 1))));
    assert.equal(await redis.run('DBSIZE'), 2100);
  },
  { profile: 'proxy' },
);

for (const exactlyOnce of [false, true]) {
  joinedTest(
    `a request or a reply that is too large is split (exactlyOnce: ${exactlyOnce})`,
    async ({ redis, gateway }) => {
      lib.configure({ retries: 0, exactlyOnce });
      const value = 'x'.repeat(15_000);
      await Promise.all(range(9, (at) => commandOn(gateway)(['APPEND', `k${at}`, `"${value}"`])));
      const reads = range(9, (at) => lib.readCanonicalValue(`k${at}`));
      const [counted, ...values] = await Promise.all([commandOn(gateway)('INCR n'), ...reads]);
      assert.ok(values.every((each) => each === value));
      assert.deepEqual([counted.result, await redis.run('GET', 'n')], [1, '1']);
    },
    { profile: 'upstash', maxBytes: 40_000 },
  );
}

serverTest('autoPipeline for a call joins it with others that have it', async ({ gateway }) => {
  await Promise.all(range(5, (at) => write(`k${at}`, 1, { autoPipeline: at > 0 })));
  assert.deepEqual(sizes(gateway).toSorted(), [1, 4]);
});

joinedTest(
  'a reply that is too large repeats no lock, count or pop',
  async ({ redis, gateway }) => {
    const [send, large] = [commandOn(gateway), 'x'.repeat(30_000)];
    await redis.run('MSET', 'a', large, 'b', large);
    for (const list of ['p', 'q']) await redis.run('RPUSH', list, large);
    const [locked, added, ...read] = await Promise.all([
      lib.acquireLock('d', 'run', 60_000),
      ...['SADD s m', 'GET a', 'GET b', 'LPOP p', 'LPOP q'].map((line) => send(line)),
    ]);
    assert.deepEqual(
      [locked, added.result, read.every(({ result }) => result === large)],
      [true, 1, true],
    );
  },
  { profile: 'upstash', maxBytes: 40_000 },
);

joinedTest(
  'a retried command never runs behind a later one that was not retried',
  async ({ redis, gateway }) => {
    gateway.script(loseReply);
    await Promise.all(['SET n 10', 'RENAME n m'].map((line) => commandOn(gateway)(line)));
    assert.deepEqual(await redis.run('KEYS', '*'), ['m']);
  },
);

joinedTest(
  'a command that blocks does not hold back the write that wakes it',
  async ({ gateway }) => {
    const blocked = gate();
    gateway.otherwise = ({ commands: [[name]] }) => (name === 'BLPOP' ? blocked : pass);
    const popped = commandOn(gateway)('BLPOP q 0');
    await commandOn(gateway)('LPUSH q 1');
    blocked.release();
    assert.deepEqual(await popped, { result: ['q', '1'] });
  },
);
