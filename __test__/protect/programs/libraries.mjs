// Programs that use an HTTP library, the SDK or a mock.
import { compress, neverAnswer, redirect } from './servers.mjs';
import { headers, post, say, sayFetched, send, token, url } from './tools.mjs';

const COMMANDS = [
  ['SET', 'k', 'Zürich'],
  ['INCR', 'n'],
  ['INCR', 'k'],
  ['GET', 'k'],
];

async function byGot(options, commands = COMMANDS) {
  const { default: got } = await import('got');
  for (const json of commands) {
    await got.post(url, { headers, json, ...options }).then(
      ({ statusCode, body, timings }) => say(statusCode, body, timings.end > 0),
      ({ code, response }) => say(code, response?.body),
    );
  }
}

async function byAxios(options, commands = COMMANDS) {
  const { default: axios } = await import('axios');
  for (const command of commands) {
    await axios.post(url, command, { headers, proxy: false, ...options }).then(
      ({ status, data }) => say(status, data),
      ({ code, response }) => say(code, response?.data),
    );
  }
}

async function bySdk() {
  const { Redis } = await import('@upstash/redis');
  const redis = new Redis({ url, token });
  say(await redis.set('k', { city: 'Zürich' }), await redis.get('k'));
  say(await Promise.all([redis.incr('n'), redis.rpush('q', 'a', 'b'), redis.lpop('q')]));
  say(await redis.multi().hset('h', { a: 1 }).hgetall('h').exec());
  say(await redis.eval('return redis.call("INCR", KEYS[1])', ['n'], []));
  await redis.incr('k').catch(({ message }) => say(message));
}

const INCR = [['INCR', 'n']];
const FIXTURE = ['SET', 'fixture', '1'];

export const programs = {
  got: { run: byGot },
  'got, with compressed replies': { run: byGot, server: compress },
  'got, with a redirect': { run: () => byGot({}, INCR), server: redirect },
  'got, with a timeout': {
    run: () => byGot({ timeout: { request: 1500 } }, INCR),
    server: neverAnswer,
  },
  axios: { run: byAxios },
  'axios, with compressed replies': { run: byAxios, server: compress },
  'axios, with a redirect': { run: () => byAxios({}, INCR), server: redirect },
  'axios, with a timeout': { run: () => byAxios({ timeout: 1500 }, INCR), server: neverAnswer },
  '@upstash/redis': { run: bySdk },
  '@upstash/redis, on a server that refuses scripts': {
    run: () => bySdk().catch(({ message }) => say(message)),
    profile: 'proxy',
  },

  "undici's MockAgent": {
    isGuarded: false,
    async run() {
      const { MockAgent, setGlobalDispatcher } = await import('undici');
      const agent = new MockAgent();
      const expected = { path: '/', method: 'POST', body: JSON.stringify(FIXTURE) };
      agent.disableNetConnect();
      agent.get(url).intercept(expected).reply(200, { result: 'mocked' }).times(2);
      await sayFetched(url, post(FIXTURE, { dispatcher: agent }));
      setGlobalDispatcher(agent);
      await sayFetched(url, post(FIXTURE));
    },
  },
  nock: {
    isGuarded: false,
    async run() {
      const { default: nock } = await import('nock');
      nock(url).post('/', JSON.stringify(FIXTURE)).twice().reply(200, { result: 'mocked' });
      await sayFetched(url, post(FIXTURE));
      say(await send(FIXTURE), nock.isDone());
    },
  },
  msw: {
    isGuarded: false,
    async run() {
      const [{ http }, { setupServer }] = [await import('msw'), await import('msw/node')];
      const echo = async ({ request }) => Response.json({ result: await request.text() });
      setupServer(http.post(url, echo)).listen();
      await sayFetched(url, post(FIXTURE));
      say(await send(FIXTURE));
    },
  },
};
