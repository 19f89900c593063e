// @ts-nocheck
// How each kind of server answers, on top of a real Redis. Upstash's is written from its docs, and
// the other two from what is known of their source.
import { withKeyLocking } from './key-locking.mjs';

const UPSTASH_LIMIT = 10 * 2 ** 20;
const TOO_LARGE = 'ERR max request size exceeded';
const ALLOWED_BY_PROXY = new Set('GET SET DEL MGET SCAN TTL EXPIRE PEXPIRE EXISTS'.split(' '));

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

  /** Redis as it is, which refuses the flag for key locking. */
  redis: {
    maxBytes: Infinity,
    execute: (redis, request) => execute(redis, request, { inBase64: wantsBase64(request) }),
  },

  /** worldmonitor's self-hosted proxy. */
  proxy: {
    maxBytes: 2 ** 20,
    refuseLarge: ({ response }) => response.destroy(),
    execute(redis, request) {
      const { path } = request;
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
    execute: async (redis, request) =>
      request.path === '/' || isList(request.path)
        ? execute(redis, request, { inBase64: wantsBase64(request) })
        : failure(404, 'SRH: Endpoint not found. SRH might not support this feature yet.'),
  },
};

export const SERVERS = ['upstash', 'proxy', 'srh'];
