'use strict';
// Sends one request through `globalThis.fetch`, which may be a stub with an incomplete response.
// This file only reports what happened. src/node/bridge/fetch.rs interprets the report.

/**
 * @typedef {object} FetchRequest
 * @property {string} url
 * @property {Record<string, string>} headers
 * @property {string | Buffer} [body]
 * @property {number} timeoutMs
 * @property {boolean} isForwarded whether the response goes to a caller of `wrapFetch`
 *
 * @typedef {{ failedAt: 'fetch' | 'json' | 'stringify' | 'timeout', thrown?: unknown }} Failure
 * @typedef {{ ok: boolean, status?: number, retryAfter?: string, syncToken?: string, headers?: string[][] }} HeadReport
 * @typedef {{ body: string }} BodyReport
 * @typedef {{ onHead(report: HeadReport | Failure): void, onBody(report: BodyReport | Failure): void }} Listener
 */

/** The signals of our own requests. A wrapped `fetch` passes such requests straight through. */
const ownSignals = new WeakSet();

/**
 * Never rejects. If a listener receives several reports, only the first report counts.
 * @param {typeof fetch | undefined} ownFetch
 * @param {FetchRequest} request
 * @param {AbortController} controller
 * @param {Listener} listener
 */
async function fetchOnce(ownFetch, request, controller, listener) {
  const { url, headers, body, timeoutMs, isForwarded } = request;
  const fail = (/** @type {Failure} */ failure) => {
    listener.onHead(failure);
    listener.onBody(failure);
  };
  // Rust enforces the timeout. A test can replace `AbortSignal.timeout` to end the attempt early.
  const [timeout, started] = [AbortSignal.timeout(timeoutMs), performance.now()];
  const abandon = () => {
    if (performance.now() - started > timeoutMs / 2) return;
    fail({ failedAt: 'timeout' });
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
    const response = await (ownFetch ?? globalThis.fetch)(url, init);
    listener.onHead({
      ok: response.ok,
      status: response.status,
      retryAfter: header(response.headers, 'retry-after'),
      syncToken: header(response.headers, 'upstash-sync-token'),
      headers: isForwarded ? [...new Headers(response.headers)] : undefined,
    });
    failedAt = 'json';
    if (!response.ok || (isForwarded && response.text)) {
      listener.onBody({ body: await response.text() });
    } else {
      const parsed = await response.json();
      failedAt = 'stringify';
      listener.onBody({ body: JSON.stringify(parsed ?? null) });
    }
  } catch (thrown) {
    fail({ failedAt, thrown });
  } finally {
    timeout.removeEventListener('abort', abandon);
  }
}

/** @param {any} headers `Headers`, a plain object or nothing @param {string} name in lower case */
function header(headers, name) {
  const value =
    typeof headers?.get === 'function'
      ? headers.get(name)
      : Object.entries(headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
  return value?.toString();
}

module.exports = { fetchOnce, ownSignals };
