'use strict';
// One request through `globalThis.fetch`, which may be a stub with half a response.
// This only reports what happened. src/node/fetch.rs says what it means.

/**
 * @typedef {{ url: string, headers: Record<string, string>, body: string | null, timeoutMs: number }} FetchRequest
 * @typedef {object} FetchReport
 * @property {'fetch' | 'json' | 'stringify' | 'timeout'} [failedAt]
 * @property {unknown} [thrown]
 * @property {boolean} [ok]
 * @property {number} [status]
 * @property {string} [retryAfter]
 * @property {string} [syncToken]
 * @property {string} [body]
 */

/**
 * Never rejects.
 * @param {FetchRequest} request
 * @param {AbortController} controller
 * @returns {Promise<FetchReport>}
 */
function fetchOnce(request, controller) {
  return new Promise((resolve) => {
    // Not `setTimeout`, whose stubs fire at once. And a stub of `fetch` may ignore its signal.
    const timeout = AbortSignal.timeout(request.timeoutMs);
    const giveUp = () => {
      resolve({ failedAt: 'timeout' });
      controller.abort(timeout.reason);
    };
    timeout.addEventListener('abort', giveUp);
    void exchange(request, controller.signal).then((report) => {
      timeout.removeEventListener('abort', giveUp);
      resolve(report);
    });
  });
}

/**
 * @param {FetchRequest} request
 * @param {AbortSignal} signal
 * @returns {Promise<FetchReport>}
 */
async function exchange({ url, headers, body }, signal) {
  /** @type {FetchReport} */
  const report = { failedAt: 'fetch' };
  try {
    const post = body === null ? {} : { method: 'POST', body };
    const response = await globalThis.fetch(url, { ...post, headers, signal, redirect: 'manual' });
    report.ok = response.ok;
    report.status = response.status;
    report.retryAfter = header(response.headers, 'retry-after');
    report.syncToken = header(response.headers, 'upstash-sync-token');
    if (response.ok) {
      report.failedAt = 'json';
      const parsed = await response.json();
      report.failedAt = 'stringify';
      report.body = JSON.stringify(parsed ?? null);
    } else {
      report.body = await textIfAny(response);
    }
    return { ...report, failedAt: undefined };
  } catch (thrown) {
    return { ...report, thrown };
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

/** @param {Response} response */
async function textIfAny(response) {
  try {
    return await response.text();
  } catch {
    return '';
  }
}

module.exports = { fetchOnce };
