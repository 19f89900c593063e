'use strict';
// Normalises the arguments of `request` and `get` in `node:http` and `node:https`. A request to the
// database is connected to lib/bridge-server.js in place of the real server.

const { urlToHttpOptions } = require('node:url');

/**
 * @typedef {typeof import('node:http') | typeof import('node:https')} HttpModule
 * @typedef {import('node:https').RequestOptions} RequestOptions
 */

/** These options say how to connect or whom to trust, so only Node's own client can honour them. */
const NODE_ONLY = `createConnection socketPath lookup localAddress localPort ca cert key pfx crl
  secureContext servername checkServerIdentity`.split(/\s+/);

/** @param {HttpModule} module */
function wrapHttp(module) {
  const original = { request: module.request, get: module.get };
  const protocol = Reflect.get(new module.Agent(), 'protocol');
  const defaultPort = protocol === 'https:' ? 443 : 80;

  /** @param {RequestOptions} options @returns {string | undefined} if it is the database's */
  function databaseOrigin(options) {
    const host = options.hostname || options.host || 'localhost';
    const port = options.port || options.defaultPort || defaultPort;
    const origin = `${protocol}//${host.includes(':') ? `[${host}]` : host}:${port}`;
    const isOurs =
      (options.protocol ?? protocol) === protocol &&
      require('./wrap-fetch.js').isDatabaseUrl(origin + (options.path || '/')) &&
      isOrdinary(options, module);
    return isOurs ? origin : undefined;
  }

  /** @param {'request' | 'get'} name */
  const wrap =
    (name) =>
    (/** @type {any[]} */ ...args) => {
      const { options, callback } = partsOf(args);
      const origin = options && databaseOrigin(options);
      if (!origin) return Reflect.apply(original[name], module, args);

      /** @param {import('./bridge-server.js').Head} head */
      const sendPlainly = (head) => original.request({ ...options, ...head, timeout: undefined });
      // The request is sent without its agent, so the agent's `timeout` setting is copied.
      const timeout = options.timeout ?? agentOf(options, module).options.timeout;
      const hasTimeout = () => Boolean(options.timeout) || request.listenerCount('timeout') > 0;
      const createConnection = () =>
        require('./bridge-server.js').connect({
          origin,
          timeout,
          hasTimeout,
          hasSignal: Boolean(options.signal),
          sendPlainly,
        });
      /** @type {import('node:http').ClientRequest} */
      const request = original[name](
        { defaultPort, ...options, agent: undefined, createConnection, timeout },
        callback,
      );
      return request;
    };
  return { request: wrap('request'), get: wrap('get') };
}

/**
 * Reads the arguments as `ClientRequest` does. Returns no options for a URL that Node will reject.
 * @param {any[]} args
 * @returns {{ options?: RequestOptions, callback?: () => void }}
 */
function partsOf([...args]) {
  const [first] = args;
  if (typeof first === 'string' && !URL.canParse(first)) return {};
  const isUrl = typeof first === 'string' || (first?.href && first.protocol && !('path' in first));
  const fromUrl = isUrl && urlToHttpOptions(new URL(args.shift()));
  const own = typeof args[0] === 'function' ? undefined : args.shift();
  const options = { ...fromUrl, ...own };
  return typeof (options.hostname ?? options.host ?? '') === 'string'
    ? { options, callback: args[0] }
    : {};
}

/** @param {RequestOptions} options @param {HttpModule} module @returns {any} */
const agentOf = ({ agent }, module) =>
  agent === false ? new module.Agent() : (agent ?? module.globalAgent);

/**
 * Whether the request would use a direct connection, with the usual check of a certificate.
 * @param {RequestOptions} options
 * @param {HttpModule} module
 */
function isOrdinary(options, module) {
  const agent = agentOf(options, module);
  if (agent.constructor !== module.Agent || Object.hasOwn(agent, 'createConnection')) return false;
  const all = { ...options, ...Reflect.get(agent, 'options') };
  const hasOwnProxy = all.proxyEnv && agent !== module.globalAgent;
  return !hasOwnProxy && all.rejectUnauthorized !== false && !NODE_ONLY.some((name) => all[name]);
}

module.exports = { wrapHttp };
