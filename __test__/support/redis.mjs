// The package's redis-server, with replies in a form that is easy to compare.
import { startRedis as start } from '../../lib/testing/redis-server.js';

export { commandsRun } from '../../scripts/commands-run.mjs';

function plain(reply) {
  if (Array.isArray(reply)) return reply.map(plain);
  if (Buffer.isBuffer(reply)) return reply.toString();
  return typeof reply === 'string' ? Number(reply) : reply;
}

export async function startRedis(program) {
  const redis = await start(program);
  return { ...redis, run: (...words) => redis.runExactly(words).then(plain) };
}
