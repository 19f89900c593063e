// The cause of a failure is shown, and what a server or a key says cannot forge a log.
import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import * as lib from 'seed-redis-native';
import { refuse, refuseSome, status } from '../support/faults.mjs';
import { commandOn, onBothTransports, rejectionOf } from '../support/harness.mjs';

const QUOTA = 'ERR max requests limit exceeded. Limit: 500000';
const reasonsIn = (logs) => logs.splice(0).filter((line) => line.startsWith('warn:  Reason: '));

onBothTransports(
  'a helper that gives null or false logs the reason',
  async ({ redis, gateway, logs }) => {
    const calls = [
      () => lib.readCanonicalValue('k'),
      () => lib.readExistingSeedMeta('d', 'r'),
      () => lib.readCanonicalEnvelopeMeta('k'),
      () => lib.readSeedSnapshot('k'),
      () => lib.extendExistingTtl('k'),
      () => lib.writeFreshnessMetadataSafely('d', 'r', 1),
    ];
    for (const call of calls.slice(0, 5)) await call();
    assert.deepEqual(reasonsIn(logs), []);

    await redis.run('SET', 'k', 'not JSON');
    assert.equal(await lib.readSeedSnapshot('k'), null);
    assert.match(reasonsIn(logs).join(), /malformed stored JSON/);

    gateway.script(refuseSome(() => true, 'OOM no room'));
    assert.equal(await lib.extendExistingTtl('k'), false);
    assert.deepEqual(reasonsIn(logs), ['warn:  Reason: HTTP 200 — OOM no room']);

    for (const code of [400, 200]) {
      gateway.otherwise = () => refuse(QUOTA, code);
      for (const call of code === 400 ? [...calls, () => lib.writeSeedMeta('k', 1)] : calls) {
        assert.ok(!(await call()));
        assert.deepEqual(reasonsIn(logs), [`warn:  Reason: HTTP ${code} — ${QUOTA}`], String(call));
      }
    }
  },
);

onBothTransports("Redis's error is whole in redisError", async ({ gateway }) => {
  const text = `ERR ${'long '.repeat(80)}end`;
  const script = ['EVAL', 'return redis.error_reply(ARGV[1])', 0, text];
  assert.equal((await rejectionOf(commandOn(gateway)(script))).redisError, text);
  assert.equal((await rejectionOf(lib.redisPipeline([script]))).redisError, text);
});

onBothTransports(
  'a reset under a large request gives its size as the likely reason',
  async () => {
    const error = await rejectionOf(lib.writeExtraKey('k', 'x'.repeat(2 * 2 ** 20), 60));
    assert.match(
      error.cause.message,
      /^[^;]*; a likely reason is the request's size, 2\.0 MB[^;]*$/,
    );
  },
  { profile: 'proxy' },
);

onBothTransports('a key or a reply cannot start a new log line', async ({ gateway, logs }) => {
  const forged = 'x\r\n  Extra key y: written\u001b[2J\u2028\u0085';
  gateway.script(status(503, forged), refuse(forged, 200));
  await lib.writeExtraKey(forged, 1, 60);
  gateway.otherwise = () => refuse(forged);
  await lib.readCanonicalValue(forged);
  await lib.writeSeedMeta(forged, 1);
  const { message } = await rejectionOf(lib.writeExtraKey(forged, 1, 60));
  assert.equal(logs.length, 7);
  for (const line of [...logs, message])
    assert.match(line, /^[^\p{Cc}\u2028]*x\\r\\n[^\p{Cc}\u2028]*$/u);
});

onBothTransports('a huge error is cut', async ({ gateway, logs }) => {
  const huge = 'x'.repeat(5e6);
  for (const [fault, call] of [
    [refuse(huge, 200), () => lib.writeExtraKey('k', 1, 60)],
    [status(200, [{ error: huge }]), () => lib.redisPipeline([['PING']])],
    [status(200, [{ error: huge }]), () => lib.writeExtraKeys([{ key: 'k', data: 1, ttl: 60 }])],
  ]) {
    gateway.otherwise = () => fault;
    const { message, redisError } = await rejectionOf(call());
    assert.ok(message.length < 1000 && redisError.length <= 16_000);
  }
  assert.ok(logs.every((line) => line.length < 1000));
});

onBothTransports('an escaped token is blanked', async ({ t, gateway, logs }) => {
  const token = 'AX/s3cret+tail/more==';
  // The gateway would turn this token away.
  const [handler] = gateway.listener.listeners('request');
  t.after(() => gateway.listener.on('request', handler));
  for (const echo of [
    encodeURIComponent(token),
    encodeURIComponent(token).replace(/%../g, (escape) => escape.toLowerCase()),
    token.replaceAll('/', '\\/').replaceAll('+', '\\u002B'),
  ]) {
    for (const code of [500, 200]) {
      gateway.listener.removeAllListeners('request').on('request', (_, response) => {
        response.writeHead(code).end(`{"error":"bad token ${echo}"}`);
      });
      const error = await rejectionOf(lib.redisCommand(gateway.url, token, ['PING']));
      assert.match(error.message, /bad token <token>/);
      assert.doesNotMatch(inspect([error, logs]), /s3cret/);
    }
  }
});
