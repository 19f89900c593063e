// Whatever a server sends, the call settles and the process lives.
import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import * as lib from 'seed-redis-native';
import { status, throttle } from '../support/faults.mjs';
import { onBothTransports, rejectionOf, serverTest } from '../support/harness.mjs';

const get = ({ url, token }, options) => lib.redisCommand(url, token, ['GET', 'k'], options);
const fragments = fc.constantFrom(
  '{',
  '}',
  '[',
  ']',
  ',',
  ':',
  '"',
  '\\',
  '"result"',
  '"error"',
  'null',
  '1e999',
  '"\\ud83e"',
  '{"result":',
  '[{"result":1}',
);
const anyBody = fc.oneof(
  fc.uint8Array().map(Buffer.from),
  fc.array(fragments).map((parts) => parts.join('')),
  fc
    .record({
      result: fc.oneof(fc.jsonValue(), fc.json()),
      error: fc.option(fc.jsonValue(), { freq: 2 }),
    })
    .map((reply) => JSON.stringify(reply)),
);

onBothTransports('no reply causes a panic or a foreign error', async ({ gateway }) => {
  lib.configure({ retries: 0 });
  const property = fc.asyncProperty(
    fc.constantFrom(200, 200, 200, 400, 503),
    anyBody,
    async (code, body) => {
      gateway.otherwise = () => status(code, body);
      const calls = [
        get(gateway),
        lib.redisPipeline([['GET', 'k']]),
        lib.readCanonicalValue('k'),
        lib.readSeedSnapshot('k', { strict: true }),
      ];
      for (const { reason } of await Promise.allSettled(calls)) {
        if (reason) assert.ok(reason.attempts === 1 && !/internally/.test(reason.message), reason);
      }
      assert.equal(typeof (await lib.extendExistingTtl('k')), 'boolean');
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

serverTest('any Retry-After gives no hint, or one within the cap', async ({ gateway }) => {
  const latin1 = fc.string({
    unit: fc
      .integer({ min: 0x20, max: 0xff })
      .filter((code) => code !== 0x7f)
      .map(String.fromCharCode),
  });
  const anyHeader = fc.oneof(
    latin1,
    fc.double().map(String),
    fc.date().map((date) => date.toUTCString()),
  );
  const property = fc.asyncProperty(anyHeader, async (header) => {
    gateway.script(throttle(header));
    const { httpStatus, retryAfterMs = 1 } = await rejectionOf(get(gateway, { retries: 0 }));
    assert.ok(httpStatus === 429 && retryAfterMs >= 1 && retryAfterMs <= 60_000);
  });
  await fc.assert(property, { seed: 4, numRuns: 300 });
});

onBothTransports('a result may nest 128 deep, and no deeper', async ({ gateway }) => {
  const nested = (depth) => `{"result":${'['.repeat(depth)}${']'.repeat(depth)}}`;
  gateway.script(...[128, 129, 200_000].map((depth) => status(200, nested(depth))));
  assert.equal(JSON.stringify(await get(gateway)), nested(128));
  const refusal = { message: /limit of 128 levels/, nonRetryable: true, attempts: 1 };
  await assert.rejects(get(gateway), refusal);
  await assert.rejects(get(gateway), refusal);
});

serverTest('a reply over 256 MiB is refused, announced or endless', async ({ gateway }) => {
  const megabyte = Buffer.alloc(2 ** 20, ' ');
  gateway.script(
    ({ response }) => response.writeHead(200, { 'Content-Length': 2 ** 28 + 1 }).write('{'),
    ({ response }) =>
      new Readable({
        read() {
          this.push(megabyte);
        },
      }).pipe(response),
  );
  const refusal = { message: /limit of 256 MiB/, nonRetryable: true, attempts: 1 };
  await assert.rejects(get(gateway), refusal);
  await assert.rejects(get(gateway, { timeoutMs: 120_000 }), refusal);
});

onBothTransports('a permanent status stays permanent when its body is cut', async ({ gateway }) => {
  gateway.script(({ response }) =>
    response.writeHead(401, { 'Content-Length': 99 }).write('no', () => response.socket.end()),
  );
  await assert.rejects(get(gateway), { httpStatus: 401, attempts: 1 });
});
