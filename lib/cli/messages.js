'use strict';
// Progress and summaries. They are written to standard error, so they never mix with the data.

const { subscribe, unsubscribe } = require('node:diagnostics_channel');
const { name } = require('../../package.json');

const REDRAW_MS = 200;
const CLEAR_LINE = '\r\x1b[K';
const ATTEMPTS = 'seed-redis:attempt';

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** Escapes control characters, which a terminal would interpret. @param {string} text */
const printable = (text) =>
  text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** Prints the problem and returns `status`. @param {string} problem @param {number} status */
function complain(problem, status) {
  console.error(`${name}: ${printable(problem)}`);
  return status;
}

/** Prints a waiting notice once for each outage. Returns a function that stops the notices. */
function reportOutages() {
  let isWaiting = false;
  /** A failed first attempt does not count as an outage. @param {any} message */
  function listen({ attempt, outcome, httpStatus }) {
    const isOutage =
      ['timeout', 'network'].includes(outcome) || httpStatus === 429 || httpStatus >= 500;
    if (isOutage && attempt > 1 && !isWaiting) {
      isWaiting = true;
      const cause = httpStatus
        ? `HTTP ${httpStatus}`
        : { timeout: 'a timeout', network: 'a network failure' }[
            /** @type {'timeout' | 'network'} */ (outcome)
          ];
      console.error(
        `${process.stderr.isTTY ? CLEAR_LINE : ''}Waiting for the database, after ${cause}. It has a minute to answer.`,
      );
    }
    if (outcome === 'ok') isWaiting = false;
  }
  subscribe(ATTEMPTS, listen);
  return () => unsubscribe(ATTEMPTS, listen);
}

/**
 * Runs `work` under a progress line, if there is a terminal.
 * @template Result
 * @param {(onCount: (keys: number) => void) => Promise<Result>} work
 */
async function withProgress(work) {
  const started = performance.now();
  let keys = 0;
  const draw = () => {
    const rate = Math.round((1000 * keys) / (performance.now() - started));
    process.stderr.write(`\r${counted(keys, 'key')}, ${rate.toLocaleString('en')} a second\x1b[K`);
  };
  const timer = process.stderr.isTTY ? setInterval(draw, REDRAW_MS) : undefined;
  const stopReporting = reportOutages();
  try {
    return await work((count) => (keys = count));
  } finally {
    stopReporting();
    clearInterval(timer);
    if (timer) process.stderr.write(CLEAR_LINE);
  }
}

/** @param {string} done @param {import('../../index.js').Stats} stats */
function printSummary(done, { billedCommands, requests, requestBytes, responseBytes }) {
  const megabytes = ((requestBytes + responseBytes) / 1e6).toFixed(1);
  const cost = `${counted(billedCommands, 'billed command')} in ${counted(requests, 'request')}`;
  console.error(`${done} It cost ${cost}, ${megabytes} MB and ${process.uptime().toFixed(1)} s.`);
}

module.exports = { complain, counted, printSummary, printable, withProgress };
