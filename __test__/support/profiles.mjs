// @ts-nocheck
// How each kind of server answers, on top of a real Redis. Upstash's is written from its docs, and
// the other two from what is known of their source.
import { isUtf8 } from 'node:buffer';
import { withKeyLocking } from './key-locking.mjs';
import { withPrelude } from './scripts.mjs';

const UPSTASH_LIMIT = 10 * 2 ** 20;
const TOO_LARGE = 'ERR max request size exceeded';
const ALLOWED_BY_PROXY = new Set(
  `GET SET SETEX PSETEX SETNX GETSET GETDEL MGET MSET DEL EXISTS TYPE SCAN TTL EXPIRE PEXPIRE APPEND
  STRLEN INCR INCRBY DECR DECRBY HGET HSET HMGET HMSET HDEL HGETALL HEXISTS HKEYS HVALS HLEN HINCRBY
  LPUSH RPUSH LPOP RPOP LRANGE LLEN LTRIM SADD SREM SMEMBERS SISMEMBER SCARD ZADD ZREM ZRANGE
  ZRANGEBYSCORE ZREVRANGE ZSCORE ZCARD ZREMRANGEBYSCORE PING ECHO INFO DBSIZE`.split(/\s+/),
);

const isWord = (word) =>
  ['string', 'number', 'boolean'].includes(typeof word) || Buffer.isBuffer(word);
const isCommand = (words) => Array.isArray(words) && words.length > 0 && words.every(isWord);
const isList = (path) => path === '/pipeline' || path === '/multi-exec';
const failure = (status, error) => [status, JSON.stringify({ error })];
const wordsInPath = (path) => path.split('?')[0].split('/').slice(1).map(decodeURIComponent);

/** The commands that a request asks for. In a path, the body is the next word, and then the query. */
export function commandsOf(path, body) {
  if (path === '/' || isList(path)) {
    try {
      return path === '/' ? [JSON.parse(body)] : [...JSON.parse(body)];
    } catch {
      return [[]];
    }
  }
  // A name with no value, as in `?NX`, is one word.
  const query = [...new URLSearchParams(path.split('?')[1])].flat().filter(Boolean);
  const [name, ...words] = wordsInPath(path);
  return [[name.toUpperCase(), ...words, ...(body.length > 0 ? [body] : []), ...query]];
}

/** A reply of `runExactly` as JSON. */
function jsonOf(reply, inBase64) {
  if (Array.isArray(reply)) return `[${reply.map((each) => jsonOf(each, inBase64))}]`;
  if (!Buffer.isBuffer(reply)) return String(reply);
  const isStatus = reply.length === 2 && reply.toString() === 'OK';
  return JSON.stringify(reply.toString(inBase64 && !isStatus ? 'base64' : 'utf8'));
}

/** Runs the commands, and gives the status and the body of the reply. */
async function execute(redis, { path, commands }, { inBase64, refusalOf, errorStatus = 400 }) {
  if (!commands.every(isCommand)) return failure(400, 'ERR failed to parse command');
  const entryOf = (reply) =>
    reply instanceof Error
      ? JSON.stringify({ error: reply.message })
      : `{"result":${jsonOf(reply, inBase64)}}`;
  const run = (words) => redis.runExactly(words).catch((error) => error);

  if (path === '/multi-exec') {
    const refusal = commands.map((words) => refusalOf?.(words)).find(Boolean);
    if (refusal) return [403, entryOf(refusal)];
    const replies = (await Promise.all([['MULTI'], ...commands, ['EXEC']].map(run))).at(-1);
    if (replies instanceof Error) return [errorStatus, entryOf(replies)];
    return [200, `[${replies.map(entryOf)}]`];
  }
  const replies = await Promise.all(commands.map((words) => refusalOf?.(words) ?? run(words)));
  if (path === '/pipeline') return [200, `[${replies.map(entryOf)}]`];
  return [replies[0] instanceof Error ? errorStatus : 200, entryOf(replies[0])];
}

const wantsBase64 = ({ headers }) => headers['upstash-encoding'] === 'base64';

const upstash = {
  maxBytes: UPSTASH_LIMIT,
  refuseLarge: ({ send }) => send(...failure(413, TOO_LARGE)),
  async execute(redis, request) {
    const inBase64 = wantsBase64(request);
    const reply = await execute(withKeyLocking(redis), request, { inBase64 });
    return Buffer.byteLength(reply[1]) > this.maxBytes ? failure(200, TOO_LARGE) : reply;
  },
};

/** Upstash in front of what `wrap` makes of Redis. */
export const upstashWith = (wrap) => ({
  ...upstash,
  execute: (redis, request) => upstash.execute(wrap(redis), request),
});

export const PROFILES = {
  upstash: {
    ...upstash,
    async execute(redis, request) {
      const reply = await upstash.execute.call(this, redis, request);
      return [...reply, { 'Upstash-Sync-Token': process.hrtime.bigint().toString(36) }];
    },
  },
  /** Upstash with no size limits and no sync token. */
  unlimited: { ...upstash, maxBytes: Infinity },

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
      const commands = path === '/' || isList(path) ? request.commands : [wordsInPath(path)];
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

/** Upstash's words, from its docs and its users' reports. */
export const UPSTASH_SAYS = {
  full: 'ERR DB capacity quota exceeded. Threshold: 268435456 bytes, Usage: 268435999 bytes.',
  overPlan: 'ERR This database has reached current Fixed plan limits. Please upgrade your plan.',
  suspended:
    'ERR This database has been suspended for exceeding the defined budget limit. Please increase budget.',
  notCompiled:
    "ERR Error running script: @user_script line:2(column:7) near 'local':   syntax error",
};

export const SERVERS = ['upstash', 'proxy', 'srh'];
