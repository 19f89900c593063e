'use strict';
// The processes of a command's session. A step that makes a process group of its own, as `timeout`
// does, stays in the session.

const { readdirSync, readFileSync, readlinkSync } = require('node:fs');

/** Linux counts process ids up to this number at most, and then starts again. */
const MOST_PIDS = 2 ** 22;

/** @template Result @param {() => Result} step @returns {Result | undefined} */
function unlessGone(step) {
  try {
    return step();
  } catch {
    return undefined;
  }
}

/**
 * The process groups that have a live process, oldest first. A zombie does not count, since nothing reaps an
 * orphan when `run` is a container's first process.
 * @param {number} session
 * @returns {number[] | undefined} nothing where no `/proc` describes this process
 */
function liveGroupsOf(session) {
  if (unlessGone(() => readlinkSync('/proc/self')) !== String(process.pid)) return undefined;
  const groups = new Set();
  for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
    const stat = unlessGone(() => readFileSync(`/proc/${pid}/stat`, 'latin1')) ?? '';
    const [state, , group, itsSession] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (Number(itsSession) === session && state !== 'Z') groups.add(Number(group));
  }
  // A shell that is signalled after its step would see that step end, and go on to its next line.
  const rankOf = (/** @type {number} */ group) => (group - session + MOST_PIDS) % MOST_PIDS;
  return [...groups].toSorted((one, other) => rankOf(one) - rankOf(other));
}

/**
 * Gives whether any process was left to receive the signal.
 * @param {number} leader
 * @param {NodeJS.Signals | 0} signal
 */
function signalSession(leader, signal) {
  const groups = liveGroupsOf(leader) ?? [leader];
  const targets = process.platform === 'win32' ? [leader] : groups.map((group) => -group);
  return targets.filter((target) => unlessGone(() => process.kill(target, signal))).length > 0;
}

module.exports = { signalSession };
