'use strict';
// `seed-redis-native serve`

const { once } = require('node:events');
const { numberIn } = require('./options.js');

const LATENESS_MS = 2000;

/** @param {Record<string, string>} flags */
async function serve(flags) {
  const options = {
    port: numberIn(
      flags,
      'port',
      'a port number',
      (port) => Number.isInteger(port) && port < 2 ** 16,
    ),
    faultRate: numberIn(flags, 'fault-rate', 'a number from 0 to 1', (rate) => rate <= 1),
    seed: numberIn(flags, 'seed', 'a whole number', Number.isSafeInteger),
  };
  const database = await require('../testing/database.js').startDatabase(options);
  const ended = Promise.race(
    ['SIGHUP', 'SIGINT', 'SIGTERM'].map((signal) => once(process, signal)),
  );
  const landing = setInterval(database.landLateRequests, LATENESS_MS);
  const lines = Object.entries(database.env).map(([name, value]) => `export ${name}=${value}`);
  console.log(
    ['# A local database is running until Ctrl-C. In another terminal:', ...lines].join('\n'),
  );
  await ended;
  clearInterval(landing);
  await database.stop();
  return 0;
}

/** @type {import('./main.js').Subcommand} */
module.exports = {
  usage: 'serve [OPTIONS]',
  summary: 'Run a local database, which can fail at random',
  help: `Runs an empty, local Upstash in front of the redis-server on PATH, and prints its variables.
It listens on 127.0.0.1 until Ctrl-C, and keeps nothing.

  --port N         By default any free port.
  --fault-rate R   The share of requests, from 0 to 1, that receive a random fault. Default 0.
  --seed S         One seed gives the same faults to the same series of requests. Default 1.`,
  options: { port: { type: 'string' }, 'fault-rate': { type: 'string' }, seed: { type: 'string' } },
  operands: 0,
  run: serve,
};
