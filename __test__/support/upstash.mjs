// @ts-nocheck
// Upstash's REST routes, on top of a real Redis.

const isWord = (word) => ['string', 'number', 'boolean'].includes(typeof word);
const isCommand = (words) => Array.isArray(words) && words.length > 0 && words.every(isWord);

function inBase64(result) {
  if (Array.isArray(result)) return result.map(inBase64);
  const isEncoded = typeof result === 'string' && result !== 'OK';
  return isEncoded ? Buffer.from(result).toString('base64') : result;
}

/** The commands that a request asks for. */
export function commandsOf(path, body) {
  if (path.startsWith('/get/')) return [['GET', decodeURIComponent(path.slice('/get/'.length))]];
  return path === '/' ? [JSON.parse(body)] : JSON.parse(body);
}

/** Runs them, and gives the status and the JSON of the reply. */
export async function execute(redis, { path, headers, commands }) {
  const encode = headers['upstash-encoding'] === 'base64' ? inBase64 : (result) => result;
  const entryOf = (reply) =>
    reply instanceof Error ? { error: reply.message } : { result: encode(reply) };
  if (!commands.every(isCommand)) return [400, { error: 'ERR failed to parse command' }];
  const runAll = (list) =>
    Promise.all(list.map((words) => redis.run(...words).catch((error) => error)));

  if (path === '/multi-exec') {
    const replies = (await runAll([['MULTI'], ...commands, ['EXEC']])).at(-1);
    return replies instanceof Error ? [400, entryOf(replies)] : [200, replies.map(entryOf)];
  }
  const entries = (await runAll(commands)).map(entryOf);
  if (path === '/pipeline') return [200, entries];
  return ['error' in entries[0] ? 400 : 200, entries[0]];
}
