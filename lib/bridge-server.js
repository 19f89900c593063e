'use strict';
// An HTTP server with no port, which hands each request to Rust. Callers of `http.request` connect
// in memory and get a real `ClientRequest`. src/helpers/forward.rs decides what is sent.

const { createServer } = require('node:http');
const { pipeline } = require('node:stream/promises');
const { addon } = require('./addon.js');
const { run } = require('./call.js');
const { MemorySocket } = require('./memory-socket.js');

/**
 * @typedef {{ method?: string, path?: string, headers: import('node:http').IncomingHttpHeaders }} Head
 * @typedef {object} Caller
 * @property {string} origin
 * @property {number | undefined} timeout
 * @property {() => boolean} hasTimeout whether the caller has set a timeout, or listens for one
 * @property {boolean} hasSignal
 * @property {(head: Head) => import('node:http').ClientRequest} sendPlainly through Node's own client
 */

/** These headers describe the real connection, or a body that has since been decoded. */
const NOT_RELAYED = new Set(['connection', 'content-length', 'keep-alive', 'transfer-encoding']);
/** The limit is generous so that the real server decides whether a path is too long. */
const LONGEST_HEAD = 2 ** 24;

/** @param {Caller} caller */
function connect(caller) {
  const [socket, serverSide] = MemorySocket.pair();
  const server = createServer(
    { maxHeaderSize: LONGEST_HEAD, requireHostHeader: false },
    (request, response) => {
      response.sendDate = false;
      answer(caller, socket, request, response).catch((error) =>
        socket.destroy(asSocketError(error)),
      );
    },
  );
  server.emit('connection', serverSide);
  return socket.setTimeout(caller.timeout ?? 0);
}

/**
 * @param {Caller} caller
 * @param {InstanceType<typeof MemorySocket>} socket the caller's end
 * @param {import('node:http').IncomingMessage} request
 * @param {import('node:http').ServerResponse} response
 */
async function answer(caller, socket, request, response) {
  const hungUp = new AbortController();
  socket.once('close', () => hungUp.abort());
  const [{ method, url: path, headers }, { signal }] = [request, hungUp];
  const body = Buffer.concat(await request.toArray());
  const forwarded = await run(addon.forwardRequest, [
    caller.origin + path,
    method,
    Object.entries(headers).map(([name, value]) => [name, String(value)]),
    body.length > 0 ? body : undefined,
    caller.hasSignal ? signal : undefined,
    { signal },
    caller.hasTimeout() ? socket.timeout : undefined,
  ]);
  if (forwarded) {
    response.statusCode = forwarded.status;
    for (const [name, value] of forwarded.headers) {
      if (!NOT_RELAYED.has(name)) response.appendHeader(name, value);
    }
    return void response.end(forwarded.body ?? '');
  }

  const plain = caller.sendPlainly({ method, path, headers });
  signal.addEventListener('abort', () => plain.destroy());
  /** @type {import('node:http').IncomingMessage} */
  const reply = await new Promise((resolve, reject) =>
    plain.on('response', resolve).on('error', reject).end(body),
  );
  response
    .writeHead(Number(reply.statusCode), reply.statusMessage, reply.rawHeaders)
    .flushHeaders();
  await pipeline(reply, response);
}

/**
 * A caller of `http.request` expects the cause itself, with a `code` such as `ECONNRESET`.
 * @param {any} error
 */
function asSocketError(error) {
  const cause = error?.cause?.code ? error.cause : error;
  return error?.mayHaveRun ? Object.assign(cause, { mayHaveRun: true }) : cause;
}

module.exports = { connect };
