'use strict';
// `startDatabase`: a Redis behind a gateway that plays the faults of a schedule.

const { randomBytes } = require('node:crypto');
const { environmentFor, startGateway } = require('./gateway.js');
const { startRedis } = require('./redis-server.js');
const { Schedule, demand, refuseUnknown } = require('./schedule.js');
const { sharedUpstash } = require('./upstash.js');

/** @type {typeof import('../../testing.js').startDatabase} */
exports.startDatabase = async (options = {}) => {
  refuseUnknown(options, ['faultRate', 'seed', 'port']);
  const { port = 0 } = options;
  demand(Number.isInteger(port), 'port', 'a whole number', port);
  const schedule = new Schedule(options);
  const redis = await startRedis();
  const gateway = await startGateway(redis, {
    profile: sharedUpstash,
    token: randomBytes(24).toString('hex'),
    port,
    chooseFault: (request) => schedule.faultFor(request),
  }).catch(async (error) => {
    await redis.stop();
    throw error;
  });

  async function stop() {
    await Promise.all([gateway.stop(), redis.stop()]);
    schedule.conclude();
  }
  return {
    url: gateway.url,
    token: gateway.token,
    env: environmentFor(gateway),
    fail: (kind, failOptions) => schedule.stage(kind, failOptions),
    landLateRequests: () => schedule.landLateRequests(),
    stop,
    [Symbol.asyncDispose]: stop,
  };
};
