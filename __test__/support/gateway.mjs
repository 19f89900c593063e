// @ts-nocheck
// An Upstash-style HTTP gateway on loopback, with scripted faults (see faults.mjs).
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pass } from './faults.mjs';
import { commandsOf, execute } from './upstash.mjs';

export const TOKEN = 'AX-s3cret-gateway-token';

/**
 * @param redis
 * @param {{ tls?: object, host?: string, record?: boolean }} [options] a long run turns `record` off
 */
export async function startGateway(redis, { tls, host = '127.0.0.1', record = true } = {}) {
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
    const commands = commandsOf(path, body.toString());
    const request = { path, headers, commands, bytes: body.length, port: socket.remotePort };
    if (record) gateway.requests.push(request);

    const send = (status, reply, replyHeaders = {}) => {
      const isRaw = typeof reply === 'string' || Buffer.isBuffer(reply);
      response.statusCode = status;
      for (const [name, value] of Object.entries(replyHeaders)) response.setHeader(name, value);
      response.end(isRaw ? reply : JSON.stringify(reply));
    };
    const run = async () => {
      // A request that the client has given up is never run. Its hang-up needs a turn to be read.
      await nextTurn();
      await nextTurn();
      return socket.readable ? execute(redis, request) : [499, ''];
    };
    if (headers.authorization !== `Bearer ${TOKEN}`) send(401, { error: 'Unauthorized' });
    else await (script.shift() ?? gateway.otherwise(request))({ request, response, run, send });
  }

  const server = (tls ? https : http).createServer({ ...tls }, (incoming, response) => {
    handle(incoming, response).catch(() => response.destroy());
  });
  server.keepAliveTimeout = 60_000;
  let open = 0;
  server.on('connection', (socket) => {
    gateway.connections += 1;
    gateway.mostOpen = Math.max(gateway.mostOpen, (open += 1));
    socket.on('close', () => (open -= 1));
  });
  await once(server.listen(0, host), 'listening');

  const { port } = server.address();
  return Object.assign(gateway, {
    port,
    url: `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  });
}

/** The environment in which a seeder finds `gateway`. */
export const environmentFor = ({ url, token }) => ({
  UPSTASH_REDIS_REST_URL: url,
  UPSTASH_REDIS_REST_TOKEN: token,
});
