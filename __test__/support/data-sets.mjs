// Fills a database with keys of every type, and reads all of it back without the package.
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

/** Each key's type, content and expiry. */
export async function contentsOf(redis) {
  const keys = (await redis.run('KEYS', '*')).filter((key) => !key.includes('seed-guard:'));
  const read = async (key) => {
    const type = await redis.run('TYPE', key);
    const content = await redis.runExactly(TYPES[type][1](key));
    if (type === 'set') content.sort(Buffer.compare);
    return [key, { type, content, expiresAt: await redis.run('PEXPIRETIME', key) }];
  };
  return new Map(await Promise.all(keys.map(read)));
}

/** A second database, for as long as the test `t` lasts. */
export async function startTarget(t, options) {
  const redis = await startRedis();
  const gateway = await startGateway(redis, options);
  t.after(() => [gateway.stop(), redis.stop()]);
  return { redis, gateway, credentials: { url: gateway.url, token: gateway.token } };
}
