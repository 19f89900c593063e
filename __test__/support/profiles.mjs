// How servers other than Upstash answer, on top of a real Redis. Each is written from what is known
// of its source.
import { isUtf8 } from 'node:buffer';
import {
  execute,
  failure,
  isList,
  upstash,
  wantsBase64,
  argumentsInPath,
} from '../../lib/testing/upstash.js';
import { withPrelude } from './scripts.mjs';
import { withUpstashAnswers } from './upstash-answers.mjs';

export { UPSTASH_SAYS } from './upstash-answers.mjs';

const ALLOWED_BY_PROXY = new Set(
  `GET SET SETEX PSETEX SETNX GETSET GETDEL MGET MSET DEL EXISTS TYPE SCAN TTL EXPIRE PEXPIRE APPEND
  STRLEN INCR INCRBY DECR DECRBY HGET HSET HMGET HMSET HDEL HGETALL HEXISTS HKEYS HVALS HLEN HINCRBY
  LPUSH RPUSH LPOP RPOP LRANGE LLEN LTRIM SADD SREM SMEMBERS SISMEMBER SCARD ZADD ZREM ZRANGE
  ZRANGEBYSCORE ZREVRANGE ZSCORE ZCARD ZREMRANGEBYSCORE PING ECHO INFO DBSIZE`.split(/\s+/),
);

/** Upstash in front of what `wrap` makes of Redis, with no sync token. */
export const upstashWith = (wrap) => ({
  ...upstash,
  async execute(redis, request) {
    return (await upstash.execute.call(this, wrap(redis), request)).slice(0, 2);
  },
});

/** Upstash with its own `INFO`, its inexact expiries and its limits on one command. */
export const likeUpstash = (options) => upstashWith(withUpstashAnswers(options));

export const PROFILES = {
  upstash,
  /** Upstash with no size limits and no sync token. */
  unlimited: { ...upstashWith((redis) => redis), maxBytes: Infinity },

  /** Upstash with a Lua that has only what its docs name: no `acl_check_cmd` and no `setresp`. */
  'plain-lua': upstashWith(
    withPrelude(`local redis = { call = redis.call, pcall = redis.pcall, sha1hex = redis.sha1hex,
      error_reply = redis.error_reply, status_reply = redis.status_reply }`),
  ),

  /** Redis as it is, which refuses the flag for key locking. */
  redis: {
    maxBytes: Infinity,
    execute: (redis, request) => execute(redis, request, { inBase64: wantsBase64(request) }),
  },

  /** worldmonitor's self-hosted proxy. */
  proxy: {
    maxBytes: 2 ** 20,
    refuseLarge: ({ response }) => response.destroy(),
    async execute(redis, request) {
      const { path } = request;
      if (path === '/multi-exec') return failure(500, 'multi.sendCommand is not a function');
      const commands = path === '/' || isList(path) ? request.commands : [argumentsInPath(path)];
      const refusalOf = ([word]) => {
        const name = String(word).toUpperCase();
        return ALLOWED_BY_PROXY.has(name) ? undefined : new Error(`Command not allowed: ${name}`);
      };
      return execute(redis, { path, commands }, { refusalOf, errorStatus: 500 });
    },
  },

  /** serverless-redis-http */
  srh: {
    maxBytes: Infinity,
    async execute(redis, request) {
      const { path, headers, bytes } = request;
      if (bytes > 0 && !headers['content-type']?.startsWith('application/json')) {
        return failure(400, 'Invalid content type. Expected application/json.');
      }
      if (path !== '/' && !isList(path)) {
        return failure(404, 'SRH: Endpoint not found. SRH might not support this feature yet.');
      }
      const [inBase64, replies] = [wantsBase64(request), []];
      const runExactly = (words) =>
        redis.runExactly(words).then((reply) => (replies.push(reply), reply));
      const reply = await execute({ runExactly }, request, { inBase64 });
      const isText = (each) => !Buffer.isBuffer(each) || isUtf8(each);
      return inBase64 || replies.flat(Infinity).every(isText) ? reply : [500, ''];
    },
  },
};

export const SERVERS = ['upstash', 'proxy', 'srh'];
