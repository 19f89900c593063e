// A mistake in a call must not be taken for data.
import assert from 'node:assert/strict';
import * as lib from 'seed-redis-native';
import { status } from '../support/faults.mjs';
import { startGateway } from '../support/gateway.mjs';
import { commandOn, rejectionOf, serverTest } from '../support/harness.mjs';

serverTest("options in another argument's place are refused", async ({ gateway }) => {
  const pair = { url: gateway.url, token: gateway.token };
  const { signal } = new AbortController();
  for (const call of [
    () => lib.writeExtraKey('k', 1, 60, pair),
    () => lib.writeExtraKey('k', 1, 60, { retries: 0 }),
    () => lib.writeExtraKey('k', 1, 60, { fetchedAt: 1, ...pair }),
    () => lib.writeExtraKeys([{ key: 'k', data: 1, ttl: 60, envelopeMeta: { signal } }]),
    () => lib.writeSeedMeta('k', 1, null, null, pair),
    () => lib.writeSeedMeta('k', 1, null, null, null, { signal }),
    () => lib.writeExtraKeyWithMeta('k', 1, 60, 1, null, null, pair),
    () => lib.writeFreshnessMetadata('d', 'r', 1, 'v', 60, pair),
    () => lib.writeFreshnessMetadata('d', 'r', 1, 'v', 60, null, null, pair),
  ]) {
    await assert.rejects(call(), { name: 'TypeError', message: /options\. They go last/ });
  }
  assert.deepEqual(gateway.requests, []);
});

serverTest('data that only shares a name with an option is still data', async ({ redis }) => {
  await lib.writeExtraKey('k', 1, 60, { fetchedAt: 1, url: 'https://source.example' });
  await lib.writeSeedMeta('k', 1, null, null, null, { retries: 3, signal: 'strong' });
  assert.equal(await redis.run('GET', 'k'), '{"_seed":{"fetchedAt":1},"data":1}');
  assert.match(await redis.run('GET', 'seed-meta:k'), /"retries":3,"signal":"strong"/);
});

serverTest("url and token in redisCommand's options give a warning", async ({ gateway, logs }) => {
  await commandOn(gateway)('PING', { url: 'https://other.example', token: 'other-token' });
  assert.match(logs.join(), /^warn:.*ignoring url and token/);
  assert.doesNotMatch(logs.join(), /other-token/);
});

serverTest('the meta writers take options last', async ({ t, redis, gateway }) => {
  const other = await startGateway(redis);
  t.after(() => other.stop());
  const options = { url: other.url, token: other.token };
  await lib.writeSeedMeta('k', 1, null, null, null, null, options);
  await lib.writeExtraKeyWithMeta('k', 1, 60, 1, null, null, null, options);
  await lib.writeFreshnessMetadata('d', 'r', 1, '', 60, null, null, null, options);
  other.script(status(503));
  const once = { ...options, retries: 0 };
  assert.equal(
    await lib.writeFreshnessMetadataSafely('d', 'r', 1, '', 60, null, null, null, once),
    null,
  );
  assert.deepEqual([gateway.requests.length, other.requests.length], [0, 5]);
});

serverTest('a value that would be stored as {} is refused', async ({ redis }) => {
  await redis.run('SET', 'k', '[1]');
  const envelopeMeta = { fetchedAt: 1 };
  for (const [data, message] of [
    [Promise.resolve([4]), /await/],
    [new Map([[1, 2]]), /Map/],
    [new Set([1]), /Set/],
    [new ArrayBuffer(4), /ArrayBuffer/],
    [new Response('[]'), /Response/],
    [[1].values(), /Array Iterator/],
  ]) {
    for (const call of [
      () => lib.atomicPublish('k', data),
      () => lib.atomicPublish('k', data, null, 60, { envelopeMeta }),
      () => lib.writeExtraKey('k', data, 60),
      () => lib.writeExtraKeys([{ key: 'k', data, ttl: 60, envelopeMeta }]),
    ]) {
      await assert.rejects(call(), { name: 'TypeError', message });
    }
  }
  await assert.rejects(
    lib.atomicPublish('k', Promise.resolve([4]), (rows) => rows.length),
    /await/,
  );
  assert.equal(await redis.run('GET', 'k'), '[1]');

  await lib.writeExtraKey('nested', { map: new Map([[1, 2]]) }, 60);
  await lib.writeExtraKey(
    'empty',
    new (class Report {
      hidden = undefined;
    })(),
    60,
    envelopeMeta,
  );
  assert.deepEqual(await redis.run('MGET', 'nested', 'empty'), [
    '{"map":{}}',
    '{"_seed":{"fetchedAt":1},"data":{}}',
  ]);
});

serverTest('an async validator is awaited', async ({ redis }) => {
  const hasRows = async (rows) => rows.length > 0;
  const skipped = await lib.atomicPublish('k', [], hasRows, 60, { beforePublish: assert.fail });
  assert.deepEqual([skipped, await redis.run('DBSIZE')], [{ payloadBytes: 0, skipped: true }, 0]);
  await lib.atomicPublish('k', [1], hasRows, 60, { beforePublish: (rows) => rows.push(2) });
  assert.equal(await redis.run('GET', 'k'), '[1,2]');
  const mine = new Error('mine');
  assert.equal(await rejectionOf(lib.atomicPublish('k', [], () => Promise.reject(mine))), mine);
});

serverTest('what pasting leaves behind is refused by name', async ({ gateway }) => {
  const { url, token } = gateway;
  for (const bad of [
    `${url}/",`,
    `"${url}",`,
    `${url}/,`,
    `${url}/ # prod`,
    `<${url}>`,
    `${url}/'`,
  ]) {
    process.env.UPSTASH_REDIS_REST_URL = bad;
    await assert.rejects(lib.readCanonicalValue('k'), {
      name: 'TypeError',
      message: /^UPSTASH_REDIS_REST_URL/,
    });
  }
  await assert.rejects(lib.redisCommand(url, `"${token}",`, ['PING']), {
    message: /^token .*quote/,
  });
  assert.deepEqual(gateway.requests, []);
});

serverTest("Vercel's variables are used, but only as a pair", async ({ t, redis, gateway }) => {
  Object.assign(process.env, { KV_REST_API_URL: gateway.url, KV_REST_API_TOKEN: gateway.token });
  t.after(() => ['KV_REST_API_URL', 'KV_REST_API_TOKEN'].map((name) => delete process.env[name]));
  delete process.env.UPSTASH_REDIS_REST_TOKEN;
  await assert.rejects(lib.writeExtraKey('k', 1, 60), /^Error: Missing/);
  delete process.env.UPSTASH_REDIS_REST_URL;
  await lib.writeExtraKey('k', 1, 60);
  assert.equal(await redis.run('GET', 'k'), '1');
});

serverTest('an unset variable in a filter does not mean every key', async ({ redis }) => {
  const client = lib.createClient();
  await redis.run('SET', 'k', 1);
  for (const filter of [{ match: process.env.UNSET }, { match: null }, { type: undefined }]) {
    const refusal = { name: 'TypeError', message: /^(match|type) must be a string, or left out/ };
    await assert.rejects(client.deleteMany(client.scan(filter)), refusal);
    await assert.rejects(client.dump(filter).next(), refusal);
  }
  assert.equal(await redis.run('GET', 'k'), '1');
});

serverTest('a list that is too long, or endless, is refused', async ({ logs }) => {
  const endless = { [Symbol.iterator]: () => ({ next: () => ({ value: 'k' }) }) };
  for (const keys of [Array(2 ** 32 - 1), endless]) {
    const message = /keys is over the limit of 16777216 items/;
    await assert.rejects(lib.createClient().getMany(keys), { name: 'TypeError', message });
    assert.equal(await lib.extendExistingTtl(keys), false);
    assert.match(logs.pop(), message);
  }
});
