// What the compared programs share. Nothing here imports this package.
import https from 'node:https';

export const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
export const headers = { Authorization: `Bearer ${token}` };
export const say = (...values) => console.log(JSON.stringify(values));

export const post = (command, more) => ({
  method: 'POST',
  headers,
  body: JSON.stringify(command),
  ...more,
});

/** Prints what a caller of `fetch` can see. */
export async function sayFetched(...args) {
  try {
    const response = await fetch(...args);
    const { status, statusText, redirected, type } = response;
    const seen = ['content-type', 'content-encoding'].map((name) => response.headers.get(name));
    const place = response.url.replace(url, '');
    say(status, statusText, redirected, type, place, seen, await response.text());
  } catch (error) {
    say(error.name, error.message, error.cause?.code);
  }
}

/** Resolves, once the request has closed, to the events of the request and of its response. */
export function eventsOf(request) {
  const events = [];
  const note = (emitter, owner, names) => {
    for (const name of names) {
      emitter.on(name, (value) => events.push(`${owner} ${name} ${value?.code ?? ''}`.trim()));
    }
  };
  note(request, 'request', ['socket', 'response', 'timeout', 'abort', 'error', 'close']);
  // On a reused socket, Node itself emits this event sometimes before the response and sometimes after.
  request.on('finish', () => events.unshift('request finish'));
  request.on('response', (response) => {
    const chunks = [];
    note(response, 'response', ['end', 'aborted', 'error', 'close']);
    response.on('data', (chunk) => chunks.push(chunk));
    response.on('end', () => {
      const body = Buffer.concat(chunks);
      const length = response.headers['content-length'];
      const isWhole = response.complete && (!length || Number(length) === body.length);
      events.push([response.statusCode, response.statusMessage, isWhole, String(body)]);
    });
  });
  return new Promise((resolve) => request.on('close', () => setTimeout(resolve, 5, events)));
}

export const open = (options, path = '') =>
  https.request(url + path, { method: 'POST', headers, ...options });

export const send = (command, options, path) =>
  eventsOf(open(options, path).end(JSON.stringify(command)));
