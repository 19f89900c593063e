// The package's gateway, with any server's profile, scripted faults and a record of the requests.
import { startGateway as start } from '../../lib/testing/gateway.js';
import { commandsOf } from '../../lib/testing/upstash.js';
import { pass } from './faults.mjs';
import { PROFILES } from './profiles.mjs';

export { environmentFor } from '../../lib/testing/gateway.js';

export const TOKEN = 'AX-s3cret-gateway-token';

/** A long run turns `record` off, and `maxBytes` replaces the profile's limit. */
export async function startGateway(redis, options = {}) {
  const { tls, host, record = true, profile = 'unlimited', maxBytes } = options;
  const script = [];
  const gateway = {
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
  const started = await start(redis, {
    profile: { commandsOf, ...(PROFILES[profile] ?? profile), ...(maxBytes && { maxBytes }) },
    token: TOKEN,
    host,
    tls,
    onRequest: (request) => record && gateway.requests.push(request),
    chooseFault: (request) => script.shift() ?? gateway.otherwise(request),
  });
  let open = 0;
  started.listener.on('connection', (socket) => {
    gateway.connections += 1;
    gateway.mostOpen = Math.max(gateway.mostOpen, (open += 1));
    socket.on('close', () => (open -= 1));
  });
  return Object.assign(gateway, started);
}
