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

/**
 * Resolves, once the request has closed, to its events and those of its response. `'finish'` is
 * counted apart, because Node itself emits that event sometimes before the response and sometimes after.
 */
export function eventsOf(request) {
  const events = { finish: 0, request: [], response: [] };
  const note = (emitter, list, names) => {
    for (const name of names) {
      emitter.on(name, (value) => list.push(`${name} ${value?.code ?? ''}`.trim()));
    }
  };
  note(request, events.request, ['socket', 'response', 'timeout', 'abort', 'error', 'close']);
  request.on('finish', () => (events.finish += 1));
  request.on('response', (response) => {
    const chunks = [];
    note(response, events.response, ['end', 'aborted', 'error', 'close']);
    response.on('data', (chunk) => chunks.push(chunk));
    response.on('end', () => {
      const body = Buffer.concat(chunks);
      const length = response.headers['content-length'];
      const isWhole = response.complete && (!length || Number(length) === body.length);
      events.request.push([response.statusCode, response.statusMessage, isWhole, String(body)]);
    });
  });
  return new Promise((resolve) => request.on('close', () => setTimeout(resolve, 5, events)));
}

export const open = (options, path = '') =>
  https.request(url + path, { method: 'POST', headers, ...options });

export const send = (command, options, path) =>
  eventsOf(open(options, path).end(JSON.stringify(command)));
