// @ts-nocheck
// A real redis-server of one's own, on a socket in a temporary folder.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient, RESP_TYPES } from '@redis/client';

/** Strings as buffers and integers as digits, so that a gateway loses nothing. */
const EXACT = {
  typeMapping: {
    [RESP_TYPES.BLOB_STRING]: Buffer,
    [RESP_TYPES.SIMPLE_STRING]: Buffer,
    [RESP_TYPES.NUMBER]: String,
  },
};
const asWord = (word) => (Buffer.isBuffer(word) ? word : String(word));

export async function startRedis(program = 'redis-server') {
  const folder = mkdtempSync(join(tmpdir(), 'seed-redis-native-'));
  const path = join(folder, 'redis.sock');
  const settings = ['--port', '0', '--unixsocket', path, '--save', '', '--loglevel', 'warning'];
  const server = spawn(program, settings, { cwd: folder, stdio: 'ignore' });
  const cleanUp = () => {
    server.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true });
  };
  process.once('exit', cleanUp);
  await once(server, 'spawn');

  const reconnectStrategy = (tries) => tries < 2000 && 5;
  const client = createClient({ socket: { path, reconnectStrategy } });
  // Connecting fails until the server has made its socket.
  await client.on('error', () => {}).connect();

  return {
    /** Commands run in the order in which they are given. @returns {Promise<any>} */
    run: (...words) => client.sendCommand(words.map(asWord)),
    /** @returns {Promise<any>} */
    runExactly: (words) => client.sendCommand(words.map(asWord), EXACT),
    path,
    stop() {
      client.destroy();
      process.off('exit', cleanUp);
      cleanUp();
    },
  };
}

/** How many commands Redis has run since its statistics were reset, but for `MULTI` and `EXEC`. */
export async function commandsRun(redis) {
  const lines = (await redis.run('INFO', 'commandstats')).matchAll(/cmdstat_(\w+).*?:calls=(\d+)/g);
  return [...lines]
    .filter(([, name]) => !['config', 'info', 'multi', 'exec'].includes(name))
    .reduce((sum, [, , calls]) => sum + Number(calls), 0);
}
