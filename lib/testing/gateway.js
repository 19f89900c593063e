'use strict';
// An HTTP server in front of Redis, which applies a fault to each request or passes it through.

const { once } = require('node:events');
const http = require('node:http');
const https = require('node:https');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { withKeyLocking } = require('./key-locking.js');

/**
 * @typedef {import('./connection.js').Redis} Redis
 * @typedef {import('./connection.js').Argument} Argument
 * @typedef {{ path: string, headers: http.IncomingHttpHeaders, commands: Argument[][], bytes: number, port?: number }} Request
 * @typedef {[status: number, body: string | Buffer, headers?: Record<string, string>]} Answer
 *
 * @typedef {object} Exchange
 * @property {Request} request
 * @property {http.ServerResponse} response
 * @property {(only?: Argument[][]) => Promise<Answer>} run runs the commands, unless the client has hung up
 * @property {(only?: Argument[][]) => Promise<Answer>} runEvenIfAbandoned
 * @property {(status: number, body: unknown, headers?: Record<string, string>) => void} send
 *
 * @typedef {(exchange: Exchange) => unknown} Fault
 *
 * @typedef {object} Profile how one kind of server answers
 * @property {number} maxBytes
 * @property {boolean} [locksKeys] the server takes the script flag `allow-key-locking`
 * @property {(path: string, body: Buffer) => Argument[][]} commandsOf
 * @property {Fault} [refuseLarge]
 * @property {(this: Profile, redis: Redis, request: Request) => Promise<Answer>} execute
 *
 * @typedef {object} Settings
 * @property {Profile} profile
 * @property {string} token
 * @property {(request: Request) => Fault} chooseFault
 * @property {(request: Request) => void} [onRequest] also called for refused requests
 * @property {string} [host]
 * @property {number} [port]
 * @property {https.ServerOptions} [tls]
 */

/** @param {Redis} redis @param {Profile} profile @param {Request} request @param {http.ServerResponse} response @returns {Exchange} */
function exchangeOf(redis, profile, request, response) {
  const runEvenIfAbandoned = (commands = request.commands) =>
    profile.execute(redis, { ...request, commands });
  const { socket } = response.req;
  return {
    request,
    response,
    runEvenIfAbandoned,
    async run(only) {
      // The event loop must turn before the socket shows that the client has disconnected.
      await nextTurn();
      await nextTurn();
      return socket.readable ? runEvenIfAbandoned(only) : [499, ''];
    },
    send(status, body, headers = {}) {
      response.statusCode = status;
      for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
      response.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
    },
  };
}

/** @param {Redis} redis @param {Settings} settings */
async function startGateway(redis, settings) {
  const { profile, token, chooseFault, onRequest, host = '127.0.0.1', tls } = settings;
  const server = profile.locksKeys ? await withKeyLocking(redis) : redis;

  /** @param {http.IncomingMessage} incoming @param {http.ServerResponse} response */
  async function handle(incoming, response) {
    const body = Buffer.concat(await incoming.toArray());
    const { url: path = '/', headers, socket } = incoming;
    const commands = profile.commandsOf(path, body);
    const request = { path, headers, commands, bytes: body.length, port: socket.remotePort };
    onRequest?.(request);
    const exchange = exchangeOf(server, profile, request, response);
    if (headers.authorization !== `Bearer ${token}`) exchange.send(401, { error: 'Unauthorized' });
    else if (body.length > profile.maxBytes) profile.refuseLarge?.(exchange);
    else await chooseFault(request)(exchange);
  }

  const listener = tls ? https.createServer(tls) : http.createServer();
  listener.keepAliveTimeout = 60_000;
  listener.on('request', (incoming, response) =>
    handle(incoming, response).catch(() => response.destroy()),
  );
  await once(listener.listen(settings.port ?? 0, host), 'listening');

  const { port } = /** @type {import('node:net').AddressInfo} */ (listener.address());
  return {
    listener,
    port,
    token,
    url: `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`,
    async stop() {
      const closed = new Promise((resolve) => listener.close(resolve));
      listener.closeAllConnections();
      await closed;
    },
  };
}

/**
 * The environment in which a client finds a gateway.
 * @param {{ url: string, token: string }} gateway
 */
const environmentFor = ({ url, token }) => ({
  UPSTASH_REDIS_REST_URL: url,
  UPSTASH_REDIS_REST_TOKEN: token,
});

module.exports = { environmentFor, startGateway };
