'use strict';
// Starts a private redis-server, on a Unix socket in a temporary folder.

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { mkdtempSync, rmSync } = require('node:fs');
const { connect } = require('node:net');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { startWatchdog } = require('../core/watchdog.js');
const { redisOn } = require('./connection.js');

/** A socket's path has at most 103 bytes on macOS, and the folder and the file take 36. */
const LONGEST_PARENT = 67;
const HOW_TO_INSTALL =
  'Install Redis 7 or later, with "apt-get install redis-server", "apk add redis" or "brew install redis".';

/**
 * No timer is used, since a test may have replaced the timers.
 * @param {import('node:child_process').ChildProcessByStdio<null, import('node:stream').Readable, null>} server
 */
function whenReady(server) {
  return new Promise((resolve, reject) => {
    let log = '';
    server.stdout.setEncoding('utf8').on('data', (text) => {
      log = (log + text).slice(-1000);
      if (/ready to accept connections/i.test(log)) resolve(undefined);
    });
    server.on('close', () =>
      reject(new Error(`${server.spawnfile} did not start: ${log.trim().split('\n').at(-1)}`)),
    );
    server.on('error', (/** @type {NodeJS.ErrnoException} */ cause) => {
      reject(
        cause.code === 'ENOENT'
          ? new Error(`${server.spawnfile} is not on PATH. ${HOW_TO_INSTALL}`)
          : cause,
      );
    });
  });
}

async function startRedis(program = 'redis-server') {
  const parent = Buffer.byteLength(tmpdir()) > LONGEST_PARENT ? '/tmp' : tmpdir();
  const folder = mkdtempSync(join(parent, 'seed-redis-native-'));
  const path = join(folder, 'redis.sock');
  // The server is detached, so that it survives Ctrl-C and the caller's cleanup can still use it.
  const server = spawn(program, ['--port', '0', '--unixsocket', path, '--save', ''], {
    cwd: folder,
    // Redis 8 does not start if the locale is not installed.
    env: { ...process.env, LC_ALL: 'C' },
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const dismissWatchdog = server.pid === undefined ? undefined : startWatchdog(server.pid, folder);
  const ended = once(server, 'close').catch(() => {});
  async function stop() {
    server.kill('SIGKILL');
    await ended;
    rmSync(folder, { recursive: true, force: true });
    await dismissWatchdog?.();
  }
  try {
    await whenReady(server);
    const socket = connect(path);
    await once(socket, 'connect');
    return { ...redisOn(socket), path, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

module.exports = { startRedis };
