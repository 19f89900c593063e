// @ts-nocheck
// An Upstash-style HTTP gateway on loopback, with scripted faults (see faults.mjs).
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pass } from './faults.mjs';
import { learnKeyPlaces } from './key-locking.mjs';
import { commandsOf, PROFILES } from './profiles.mjs';

export const TOKEN = 'AX-s3cret-gateway-token';

/**
 * @param redis
 * @param {{ tls?: object, host?: string, record?: boolean, profile?: string | object, maxBytes?: number }} [options]
 *   a long run turns `record` off, and `maxBytes` replaces the profile's limit
 */
export async function startGateway(redis, options = {}) {
  const { tls, host = '127.0.0.1', record = true, profile = 'unlimited', maxBytes } = options;
  const server = { commandsOf, ...(PROFILES[profile] ?? profile), ...(maxBytes && { maxBytes }) };
  await learnKeyPlaces(redis);
  const script = [];
  const gateway = {
    token: TOKEN,
    /** Every request so far: `{ path, headers, commands, bytes, port }`. */
    requests: [],
    /** How many there have been, and the most at one time. */
    connections: 0,
    mostOpen: 0,
    /** The next requests meet these faults, one each. */
    script: (...faults) => void script.push(...faults),
    /** Chooses for the requests after those. */
    otherwise: (_request) => pass,
  };

  async function handle(incoming, response) {
    const body = Buffer.concat(await incoming.toArray());
    const { url: path, headers, socket } = incoming;
    const commands = server.commandsOf(path, body);
    const request = { path, headers, commands, bytes: body.length, port: socket.remotePort };
    if (record) gateway.requests.push(request);

    const send = (status, reply, replyHeaders = {}) => {
      const isRaw = typeof reply === 'string' || Buffer.isBuffer(reply);
      response.statusCode = status;
      for (const [name, value] of Object.entries(replyHeaders)) response.setHeader(name, value);
      response.end(isRaw ? reply : JSON.stringify(reply));
    };
    const runEvenIfAbandoned = (only = commands) =>
      server.execute(redis, { ...request, commands: only });
    const run = async (only) => {
      // A hang-up needs a turn to be read.
      await nextTurn();
      await nextTurn();
      return socket.readable ? runEvenIfAbandoned(only) : [499, ''];
    };
    const exchange = { request, response, run, runEvenIfAbandoned, send };
    if (headers.authorization !== `Bearer ${TOKEN}`) send(401, { error: 'Unauthorized' });
    else if (body.length > server.maxBytes) server.refuseLarge(exchange);
    else await (script.shift() ?? gateway.otherwise(request))(exchange);
  }

  const listener = (tls ? https : http).createServer({ ...tls }, (incoming, response) => {
    handle(incoming, response).catch(() => response.destroy());
  });
  listener.keepAliveTimeout = 60_000;
  let open = 0;
  listener.on('connection', (socket) => {
    gateway.connections += 1;
    gateway.mostOpen = Math.max(gateway.mostOpen, (open += 1));
    socket.on('close', () => (open -= 1));
  });
  await once(listener.listen(0, host), 'listening');

  const { port } = listener.address();
  return Object.assign(gateway, {
    listener,
    port,
    url: `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`,
    stop() {
      listener.close();
      listener.closeAllConnections();
    },
  });
}

/** The environment in which a seeder finds `gateway`. */
export const environmentFor = ({ url, token }) => ({
  UPSTASH_REDIS_REST_URL: url,
  UPSTASH_REDIS_REST_TOKEN: token,
});
