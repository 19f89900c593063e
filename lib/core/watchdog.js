'use strict';
// Kills a child process if this process dies first, even by SIGKILL, which no handler can catch.

const { spawn } = require('node:child_process');
const { once } = require('node:events');

/** The system closes the pipe when this process dies, and `read` then fails. */
const SCRIPT = `read line && exit
kill -s KILL -- "$1"
[ -z "$2" ] || rm -rf -- "$2"
leader=$1
for file in /proc/[0-9]*/stat; do
  read -r stat < "$file" && set -- \${stat##*) } && [ "-$4" = "$leader" ] && kill -s KILL -- "-$3"
done`;

/**
 * Gives the function that dismisses the watchdog. A system without `sh` gets no watchdog.
 * @param {number} pid or, if it is negative, a session
 * @param {string} [folder] a folder to remove after the kill
 */
function startWatchdog(pid, folder = '') {
  const watchdog = spawn('/bin/sh', ['-c', SCRIPT, 'watchdog', String(pid), folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const ended = once(watchdog, 'close').catch(() => {});
  watchdog.stdin.on('error', () => {});
  return async () => {
    watchdog.stdin.end('\n');
    await ended;
  };
}

module.exports = { startWatchdog };
