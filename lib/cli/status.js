'use strict';
// What `dump` and `restore` say of their work. It goes to standard error, which is never the data.

const REDRAW_MS = 200;

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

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
  try {
    return await work((count) => (keys = count));
  } finally {
    clearInterval(timer);
    if (timer) process.stderr.write('\r\x1b[K');
  }
}

/** @param {string} done @param {import('../../index.js').Stats} stats */
function printSummary(done, { billedCommands, requests, requestBytes, responseBytes }) {
  const megabytes = ((requestBytes + responseBytes) / 1e6).toFixed(1);
  const cost = `${counted(billedCommands, 'billed command')} in ${counted(requests, 'request')}`;
  console.error(`${done} It cost ${cost}, ${megabytes} MB and ${process.uptime().toFixed(1)} s.`);
}

module.exports = { counted, printSummary, withProgress };
