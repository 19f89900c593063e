// How the server answers the programs that need more than the usual. None of these is a fault.
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, gzipSync } from 'node:zlib';

/** Uses the last encoding that the request names. */
export async function compress({ request, run, send }) {
  const [status, body] = await run();
  const coding = request.headers['accept-encoding'].match(/gzip|br/g).at(-1);
  const bytes = (coding === 'br' ? brotliCompressSync : gzipSync)(body);
  send(status, bytes, { 'Content-Encoding': coding });
}

/** Takes 1.6 s over the body, and never pauses for long. */
export async function trickle({ run, response }) {
  const [status, body] = await run();
  response.writeHead(status);
  for (let at = 0; at < 8; at += 1) await sleep(200, response.write(body.slice(at, at + 1)));
  response.end(body.slice(8));
}

export async function closeAfterReply({ run, send }) {
  const [status, body] = await run();
  send(status, body, { Connection: 'close' });
}

/** Everything has moved to a URL with a query. */
export async function redirect({ request, run, send }) {
  if (!request.path.endsWith('?')) return send(307, '', { Location: `${request.path}?` });
  send(...(await run()));
}

export const neverAnswer = () => {};
