'use strict';
// How Upstash's REST API answers, on top of a real Redis. It is written from Upstash's docs.

/**
 * @typedef {import('./connection.js').Redis} Redis
 * @typedef {import('./connection.js').Reply} Reply
 * @typedef {import('./connection.js').Argument} Argument
 * @typedef {import('./gateway.js').Answer} Answer
 * @typedef {import('./gateway.js').Request} Request
 */

const TOO_LARGE = 'ERR max request size exceeded';
const CHANGES_A_CONNECTION =
  /^(AUTH|HELLO|MONITOR|MULTI|QUIT|RESET|SELECT|WATCH|[PS]?(UN)?SUBSCRIBE)$/;

/** @param {unknown} argument */
const isArgument = (argument) =>
  ['string', 'number', 'boolean'].includes(typeof argument) || Buffer.isBuffer(argument);
/** @param {unknown} argv */
const isCommand = (argv) => Array.isArray(argv) && argv.length > 0 && argv.every(isArgument);
/** @param {string} path */
const isList = (path) => path === '/pipeline' || path === '/multi-exec';
/** @param {number} status @param {string} error @returns {Answer} */
const failure = (status, error) => [status, JSON.stringify({ error })];
/** @param {string} path */
const argumentsInPath = (path) => path.split('?')[0].split('/').slice(1).map(decodeURIComponent);
/** @param {Request} request */
const wantsBase64 = ({ headers }) => headers['upstash-encoding'] === 'base64';

/**
 * The commands that a request asks for. For a command in the URL path, the body is the next
 * argument, and the query parameters follow.
 * @param {string} path
 * @param {Buffer | string} body
 * @returns {Argument[][]}
 */
function commandsOf(path, body) {
  if (path === '/' || isList(path)) {
    try {
      return path === '/' ? [JSON.parse(String(body))] : [...JSON.parse(String(body))];
    } catch {
      return [[]];
    }
  }
  // A name with no value, as in `?NX`, is one argument.
  const query = [...new URLSearchParams(path.split('?')[1])].flat().filter(Boolean);
  const [name, ...argv] = argumentsInPath(path);
  return [[name.toUpperCase(), ...argv, ...(body.length > 0 ? [body] : []), ...query]];
}

/** @param {Reply} reply @param {boolean} [inBase64] @returns {string} */
function jsonOf(reply, inBase64) {
  if (Array.isArray(reply)) return `[${reply.map((each) => jsonOf(each, inBase64))}]`;
  if (!Buffer.isBuffer(reply)) return String(reply);
  const isStatus = reply.length === 2 && reply.toString() === 'OK';
  return JSON.stringify(reply.toString(inBase64 && !isStatus ? 'base64' : 'utf8'));
}

/**
 * Runs the commands, and gives the status and the body of the reply.
 * @param {Redis} redis
 * @param {Pick<Request, 'path' | 'commands'>} request
 * @param {{ inBase64?: boolean, refusalOf?: (argv: Argument[]) => Error | undefined, errorStatus?: number }} manner
 * @returns {Promise<Answer>}
 */
async function execute(redis, { path, commands }, { inBase64, refusalOf, errorStatus = 400 }) {
  if (!commands.every(isCommand)) return failure(400, 'ERR failed to parse command');
  const entryOf = (/** @type {Reply} */ reply) =>
    reply instanceof Error
      ? JSON.stringify({ error: reply.message })
      : `{"result":${jsonOf(reply, inBase64)}}`;
  const run = (/** @type {Argument[]} */ argv) => redis.runExactly(argv).catch((error) => error);

  if (path === '/multi-exec') {
    const refusal = commands.map((argv) => refusalOf?.(argv)).find(Boolean);
    if (refusal) return [403, entryOf(refusal)];
    const replies = (await Promise.all([['MULTI'], ...commands, ['EXEC']].map(run))).at(-1);
    if (replies instanceof Error) return [errorStatus, entryOf(replies)];
    return [200, `[${replies.map(entryOf)}]`];
  }
  const replies = await Promise.all(commands.map((argv) => refusalOf?.(argv) ?? run(argv)));
  if (path === '/pipeline') return [200, `[${replies.map(entryOf)}]`];
  return [replies[0] instanceof Error ? errorStatus : 200, entryOf(replies[0])];
}

/** Upstash answers `COMMAND` with an empty list. @param {Redis} redis @returns {Redis} */
const withoutCommandList = (redis) => ({
  runExactly: (argv) =>
    argv.length === 1 && /^command$/i.test(String(argv[0]))
      ? Promise.resolve([])
      : redis.runExactly(argv),
});

/** @type {import('./gateway.js').Profile} */
const upstash = {
  maxBytes: 10 * 2 ** 20,
  locksKeys: true,
  commandsOf,
  refuseLarge: ({ send }) => send(...failure(413, TOO_LARGE)),
  async execute(redis, request) {
    const answer = await execute(withoutCommandList(redis), request, {
      inBase64: wantsBase64(request),
    });
    const [status, body] =
      Buffer.byteLength(answer[1]) > this.maxBytes ? failure(200, TOO_LARGE) : answer;
    return [status, body, { 'Upstash-Sync-Token': process.hrtime.bigint().toString(36) }];
  },
};

/**
 * The profile for users' databases. All requests share one Redis connection, so commands that
 * change the connection's state are refused.
 * @type {typeof upstash}
 */
const sharedUpstash = {
  ...upstash,
  async execute(redis, request) {
    const names = request.commands.filter(isCommand).map(([name]) => String(name).toUpperCase());
    const refused = names.find((name) => CHANGES_A_CONNECTION.test(name));
    return refused
      ? failure(400, `ERR Command is not available: '${refused}'`)
      : upstash.execute.call(this, redis, request);
  },
};

module.exports = {
  sharedUpstash,
  commandsOf,
  execute,
  failure,
  isCommand,
  isList,
  upstash,
  wantsBase64,
  argumentsInPath,
};
