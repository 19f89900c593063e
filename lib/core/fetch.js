'use strict';
// Sends one request through `globalThis.fetch`, which may be a stub with an incomplete response.
// This file only reports what happened. src/node/bridge/fetch.rs interprets the report.

/**
 * @typedef {object} FetchRequest
 * @property {string} url
 * @property {Record<string, string>} headers
 * @property {string | Buffer} [body]
 * @property {number} timeoutMs
 * @property {Carrier} [carrier] set for a program's own request, along with the next two
 * @property {boolean} [isVerbatim] whether the request is sent as the program wrote it
 * @property {boolean} [isTentative] whether another request may have to follow, even with no fault
 *
 * @typedef {{ failedAt: 'fetch' | 'body' | 'json' | 'stringify' | 'timeout', thrown?: unknown }} Failure
 * @typedef {{ ok: boolean, status?: number, retryAfter?: string, syncToken?: string, number?: number }} HeadReport
 * @typedef {{ body: string | Uint8Array }} BodyReport
 * @typedef {{ onHead(report: HeadReport | Failure): void, onBody(report: BodyReport | Failure): void }} Listener
 *
 * @typedef {object} Carrier sends a program's request through the program's own stack
 * @property {(request: FetchRequest, controller: AbortController, listener: Listener) => Promise<void>} send
 */

/** The signals of our own requests. A wrapped `fetch` passes such requests straight through. */
const ownSignals = new WeakSet();

/**
 * Never rejects. If a listener receives several reports, only the first report counts.
 * @param {FetchRequest} request
 * @param {AbortController} controller
 * @param {Listener} listener
 */
async function fetchOnce(request, controller, listener) {
  const { url, headers, body, timeoutMs } = request;
  // Rust enforces the timeout. A test can replace `AbortSignal.timeout` to end the attempt early.
  const [timeout, started] = [AbortSignal.timeout(timeoutMs), performance.now()];
  const abandon = () => {
    if (performance.now() - started > timeoutMs / 2) return;
    fail(listener, { failedAt: 'timeout' });
    controller.abort(timeout.reason);
  };
  timeout.addEventListener('abort', abandon);
  ownSignals.add(controller.signal);

  /** @type {Failure['failedAt']} */
  let failedAt = 'fetch';
  try {
    const post = body === undefined ? {} : { method: 'POST', body };
    /** @type {RequestInit} */
    const init = { ...post, headers, signal: controller.signal, redirect: 'manual' };
    const response = await globalThis.fetch(url, init);
    listener.onHead(headOf(response));
    failedAt = 'json';
    if (!response.ok) {
      listener.onBody({ body: await response.text() });
    } else {
      const parsed = await response.json();
      failedAt = 'stringify';
      listener.onBody({ body: JSON.stringify(parsed ?? null) });
    }
  } catch (thrown) {
    fail(listener, { failedAt, thrown });
  } finally {
    timeout.removeEventListener('abort', abandon);
  }
}

/** @param {{ ok: boolean, status?: number, headers: unknown }} response @returns {HeadReport} */
function headOf({ ok, status, headers }) {
  const [retryAfter, syncToken] = ['retry-after', 'upstash-sync-token'].map((name) =>
    header(headers, name),
  );
  return { ok, status, retryAfter, syncToken };
}

/** @param {Listener} listener @param {Failure} failure */
function fail(listener, failure) {
  listener.onHead(failure);
  listener.onBody(failure);
}

/** @param {any} headers `Headers`, a plain object or nothing @param {string} name in lower case */
function header(headers, name) {
  const value =
    typeof headers?.get === 'function'
      ? headers.get(name)
      : Object.entries(headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
  return value?.toString();
}

module.exports = { fail, fetchOnce, headOf, ownSignals };
