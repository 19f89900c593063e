// Programs that use `fetch`.
import { closeAfterReply, compress, neverAnswer, redirect } from './servers.mjs';
import { headers, post, say, sayFetched, url } from './tools.mjs';

async function commonRequests() {
  await sayFetched(url, post(['SET', 'k', 'Zürich', 'EX', 600]));
  await sayFetched(`${url}/get/k`, { headers });
  await sayFetched(`${url}/incr/k`, { headers });
  await sayFetched(new Request(url, post(['INCRBY', 'n', '9007199254740993'])));
  await sayFetched(
    `${url}/pipeline`,
    post([
      ['RPUSH', 'q', 'a'],
      ['GET', 'q'],
      ['LLEN', 'q'],
    ]),
  );
  await sayFetched(
    `${url}/multi-exec`,
    post([
      ['INCR', 'a'],
      ['INCR', 'b'],
    ]),
  );
}

async function withDispatcher(make) {
  const undici = await import('undici');
  undici.setGlobalDispatcher(await make(undici));
  await commonRequests();
}

const privateCa = async () => (await import('node:fs')).readFileSync(process.env.PRIVATE_CA);

export const programs = {
  'commands, pipelines and refusals': { run: commonRequests },
  'a server that refuses scripts': { run: commonRequests, profile: 'proxy' },
  'compressed replies': { run: commonRequests, server: compress },
  'a server that closes each connection': { run: commonRequests, server: closeAfterReply },
  'a redirect': { run: () => sayFetched(url, post(['INCR', 'n'])), server: redirect },
  'a wrong token': {
    run: () => sayFetched(url, post(['INCR', 'n'], { headers: { Authorization: 'Bearer no' } })),
  },
  'a timeout, and aborts before and during the request': {
    server: neverAnswer,
    async run() {
      await sayFetched(url, post(['INCR', 'n'], { signal: AbortSignal.abort() }));
      await sayFetched(url, post(['INCR', 'n'], { signal: AbortSignal.timeout(1500) }));
      const controller = new AbortController();
      setTimeout(() => controller.abort(new RangeError('enough')), 100);
      await sayFetched(url, post(['INCR', 'n'], { signal: controller.signal }));
    },
  },
  'a streamed body': {
    isGuarded: false,
    run: () =>
      sayFetched(url, post(0, { body: new Blob(['["INCR","n"]']).stream(), duplex: 'half' })),
  },
  'arguments that change after the call': {
    async run() {
      const init = post(0, { headers: { ...headers }, body: Buffer.from('["MGET","k","n"]') });
      await sayFetched(url, post(['SET', 'k', 1]));
      const fetched = sayFetched(url, init);
      init.body.fill(0);
      init.headers.Authorization = 'Bearer no';
      await fetched;
    },
  },
  'invalid arguments': {
    isGuarded: false,
    async run() {
      await sayFetched(url, { headers, body: '["PING"]' });
      await sayFetched(url, post(['PING'], { headers: { 'bad name': '1' } }));
      say(fetch.name, fetch.length);
    },
  },
  'ordered writes on one connection': {
    async run() {
      const { Agent } = await import('undici');
      const dispatcher = new Agent({ connections: 1 });
      const push = (_, at) => sayFetched(url, post(['RPUSH', 'q', at], { dispatcher }));
      await Promise.all(Array.from({ length: 30 }, push));
    },
  },
  'a private CA in the global dispatcher': {
    hasPrivateCa: true,
    run: () =>
      withDispatcher(async ({ Agent }) => new Agent({ connect: { ca: await privateCa() } })),
  },
  "a private CA in a Request's dispatcher": {
    hasPrivateCa: true,
    async run() {
      const { Agent } = await import('undici');
      const dispatcher = new Agent({ connect: { ca: await privateCa() } });
      await sayFetched(new Request(url, post(['INCR', 'n'], { dispatcher })));
    },
  },
  'an untrusted certificate': {
    hasPrivateCa: true,
    isGuarded: false,
    logsRetries: true,
    run: () => sayFetched(url, post(['INCR', 'n'])),
  },
  'a proxy as the global dispatcher': {
    usesProxy: true,
    run: () => withDispatcher(({ ProxyAgent }) => new ProxyAgent(process.env.TEST_PROXY)),
  },
  "OpenTelemetry's instrumentation": {
    async run() {
      const { UndiciInstrumentation } = await import('@opentelemetry/instrumentation-undici');
      const sdk = await import('@opentelemetry/sdk-trace-node');
      const exporter = new sdk.InMemorySpanExporter();
      const provider = new sdk.NodeTracerProvider({
        spanProcessors: [new sdk.SimpleSpanProcessor(exporter)],
      });
      provider.register();
      new UndiciInstrumentation().setTracerProvider(provider);
      await provider.getTracer('test').startActiveSpan('job', async (job) => {
        await sayFetched(url, post(['INCR', 'n']));
        const isChild = (span) => span.parentSpanContext?.spanId === job.spanContext().spanId;
        say(exporter.getFinishedSpans().map((span) => [span.name, isChild(span)]));
      });
    },
  },
};
