// Fills a database with keys of every type, and reads all of it back without the package.
import { delimiter } from 'node:path';
import { startGateway } from './gateway.mjs';
import { startRedis } from './redis.mjs';

/** How to store some words under each type, and how to read them. */
export const TYPES = {
  string: [(key, [word]) => ['SET', key, word], (key) => ['GET', key]],
  list: [(key, words) => ['RPUSH', key, ...words], (key) => ['LRANGE', key, 0, -1]],
  set: [(key, words) => ['SADD', key, ...words], (key) => ['SMEMBERS', key]],
  hash: [
    (key, words) => ['HSET', key, ...words.flatMap((word) => [word, word])],
    (key) => ['HGETALL', key],
  ],
  zset: [
    (key, words) => ['ZADD', key, ...words.flatMap((word, at) => [at / 3, word])],
    (key) => ['ZRANGE', key, 0, -1, 'WITHSCORES'],
  ],
  stream: [(key, [word]) => ['XADD', key, '*', word, word], (key) => ['XRANGE', key, '-', '+']],
};

const pairsOf = (words) => words.flatMap((word, at) => (at % 2 ? [] : [[word, words[at + 1]]]));
const byFirst = ([one], [other]) => Buffer.compare(one, other);
const fieldIn = (reply, name) => pairsOf(reply).find(([own]) => String(own) === name)[1];

/** Nothing for a server without field expiries, nor for a hash that has none. */
async function fieldExpiriesOf(redis, key, fields) {
  const asked = redis.run('HPEXPIRETIME', key, 'FIELDS', fields.length, ...fields);
  const fieldExpiries = await asked.catch(() => []);
  return fieldExpiries.some((time) => time > 0) && { fieldExpiries };
}

async function groupsOf(redis, key) {
  const lastId = fieldIn(await redis.runExactly(['XINFO', 'STREAM', key]), 'last-generated-id');
  const groups = [];
  for (const group of await redis.runExactly(['XINFO', 'GROUPS', key])) {
    const name = fieldIn(group, 'name');
    const consumers = await redis.runExactly(['XINFO', 'CONSUMERS', key, name]);
    const pending = await redis.runExactly(['XPENDING', key, name, '-', '+', 1e6]);
    groups.push({
      name,
      lastDeliveredId: fieldIn(group, 'last-delivered-id'),
      consumers: consumers.map((consumer) => fieldIn(consumer, 'name')),
      pending: pending.map(([id, consumer, _idle, deliveries]) => [id, consumer, deliveries]),
    });
  }
  return { lastId, groups };
}

/** Each key's type, content and expiry, in a form that does not depend on the server's version. */
export async function contentsOf(redis) {
  const keys = (await redis.run('KEYS', '*')).filter((key) => !key.includes('seed-guard:'));
  const read = async (key) => {
    const type = await redis.run('TYPE', key);
    let [content, more] = [await redis.runExactly(TYPES[type][1](key)), {}];
    if (type === 'set') content.sort(Buffer.compare);
    if (type === 'zset') content = pairsOf(content).map(([name, score]) => [name, scoreIn(score)]);
    if (type === 'stream') more = await groupsOf(redis, key);
    if (type === 'hash') {
      const fields = pairsOf(content).toSorted(byFirst);
      [content, more] = [
        fields.flat(),
        await fieldExpiriesOf(
          redis,
          key,
          fields.map(([name]) => name),
        ),
      ];
    }
    return [key, { type, content, expiresAt: await redis.run('PEXPIRETIME', key), ...more }];
  };
  return new Map(await Promise.all(keys.map(read)));
}

const scoreIn = (text) => Number(String(text).replace('inf', 'Infinity'));

export const hasFieldExpiries = (redis) =>
  redis.run('HTTL', 'k', 'FIELDS', 1, 'f').then(
    () => true,
    () => false,
  );

/** The `redis-server` on `PATH`, and any others that `OTHER_REDIS_SERVERS` lists. */
export const PROGRAMS = [
  'redis-server',
  ...(process.env.OTHER_REDIS_SERVERS?.split(delimiter) ?? []),
];

/** A second database, for as long as the test `t` lasts. */
export async function startTarget(t, { program, ...options } = {}) {
  const redis = await startRedis(program);
  const gateway = await startGateway(redis, options);
  t.after(() => [gateway.stop(), redis.stop()]);
  return { redis, gateway, credentials: { url: gateway.url, token: gateway.token } };
}
