import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import * as lib from 'seed-redis-native';
import { reset, stall, status, tearBody } from '../support/faults.mjs';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

const everythingIn = (...things) => inspect(things, { depth: null, showHidden: true });

serverTest("an error's stack shows its name and the caller's await", async ({ gateway }) => {
  async function mySeeder() {
    await lib.writeExtraKey('k', 1, 60, null, { retries: 0, timeoutMs: 200 });
  }
  gateway.script(status(503), reset, stall);
  for (const name of ['Error', 'TypeError', 'TimeoutError']) {
    assert.match(
      (await rejectionOf(mySeeder())).stack,
      new RegExp(`^${name}: .*at async mySeeder`, 's'),
    );
  }
});

onBothTransports('no error or log holds the token or the value', async ({ gateway, logs }) => {
  const echo =
    (code, wrap) =>
    ({ request, send }) =>
      send(code, wrap(request.headers.authorization));
  const errors = [];
  for (const fault of [
    reset,
    tearBody,
    echo(500, (header) => header),
    echo(500, (header) => 'x'.repeat(180) + header),
    echo(200, (header) => header),
    echo(200, (error) => ({ error })),
    echo(200, (error) => [{ error }]),
  ]) {
    gateway.otherwise = () => fault;
    errors.push(await rejectionOf(lib.writeExtraKey('k', 'private-value', 60)));
    errors.push(
      await rejectionOf(lib.writeExtraKeys([{ key: 'k', data: 'private-value', ttl: 60 }])),
    );
    errors.push(await rejectionOf(lib.redisPipeline([['SET', 'k', 'private-value']])));
  }
  assert.doesNotMatch(everythingIn(errors, logs), /s3cret|private-value/);
  assert.match(everythingIn(errors), /Bearer <token>/);
});

serverTest(
  'a stored value that is not JSON is named by its key, and not quoted',
  async ({ redis }) => {
    await redis.run('SET', 'broken', 'private-value');
    const plain = await rejectionOf(lib.readCanonicalValue('broken'));
    const strict = await rejectionOf(lib.readSeedSnapshot('broken', { strict: true }));
    assert.ok(plain instanceof SyntaxError && plain.message.includes('broken'));
    assert.deepEqual([plain.attempts, strict.attempts], [1, 1]);
    assert.doesNotMatch(everythingIn(plain, strict), /private-value/);
  },
);

serverTest("an exception from the caller's code comes back as the same object", async () => {
  for (const mine of [Object.freeze(new RangeError('mine')), { plain: true }, 'text', undefined]) {
    const raise = () => {
      throw mine;
    };
    for (const call of [
      () => lib.writeExtraKey('k', { toJSON: raise }, 60),
      () => lib.writeExtraKey('k', 1, 60, Object.defineProperty({}, 'state', { get: raise })),
      () => lib.atomicPublish('k', 1, raise),
      () => lib.atomicPublish('k', 1, null, 60, { beforePublish: raise }),
      () => lib.atomicPublish('k', 1, null, 60, { beforePublish: async () => raise() }),
      () => lib.redisPipeline([['PING']], { onProgress: raise }),
      () => lib.writeExtraKeys([{ key: 'k', data: 1, ttl: 60 }], { onProgress: raise }),
      () => lib.withRetry(raise),
    ]) {
      assert.equal(await rejectionOf(call()), mine, String(call));
    }
  }
});

onBothTransports("a misspelt command's error does not echo its value", async ({ gateway }) => {
  const command = ['SETT', 'k', 'private'];
  for (const call of [
    () => lib.redisCommand(gateway.url, gateway.token, command),
    () => lib.redisPipeline([command]),
  ]) {
    const error = await rejectionOf(call());
    assert.match(error.message, /unknown command .SETT.$/);
    assert.doesNotMatch(everythingIn(error), /private/);
  }
});

serverTest('isRedisError knows the errors that the package creates', async ({ gateway }) => {
  const client = lib.createClient();
  const failures = [client.set('k', 1, { ttl: -1 }), client.command(['NOSUCH'])];
  const others = [
    client.get('k', { signal: AbortSignal.abort() }),
    client.update('k', () => Promise.reject(Object.assign(new Error('mine'), { attempts: 1 }))),
  ];
  const errors = await Promise.all([...failures, ...others].map(rejectionOf));
  gateway.otherwise = () => status(503);
  errors.push(await rejectionOf(client.setMany([{ key: 'k', value: 1 }])), null, 'text');
  assert.deepEqual(errors.map(lib.isRedisError), [true, true, false, false, true, false, false]);
});
