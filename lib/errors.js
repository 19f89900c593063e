'use strict';
// Exceptions on their way to Rust (src/error/thrown.rs) and back (src/error/description.rs).

/**
 * @typedef {{ name: string, message: string, code?: string }} Shape
 * @typedef {object} Description
 * @property {({ kind: 'created', cause: Shape | null } & Shape) | { kind: 'thrown', index: number } | { kind: 'aborted' }} origin
 * @property {Record<string, unknown>} tags
 * @property {[string, Description][] | null} failures
 */

/** Exceptions that we tagged `nonRetryable`. A stub may throw the same object in a later call. */
const taggedByUs = new WeakSet();

/** @param {any} thrown @returns {Shape} */
function shapeOf(thrown) {
  const text = (/** @type {unknown} */ value) => String(value).toWellFormed();
  return {
    name: text(thrown?.name ?? ''),
    message: text(thrown?.message ?? thrown),
    code: thrown?.code === undefined ? undefined : text(thrown.code),
  };
}

/**
 * @param {any} thrown
 * @param {number} index
 * @returns {string} what Rust needs to know of it, as JSON
 */
function describe(thrown, index) {
  try {
    return JSON.stringify({
      index,
      ...shapeOf(thrown),
      cause: thrown?.cause ? shapeOf(thrown.cause) : null,
      nonRetryable: Boolean(thrown?.nonRetryable),
      isTaggedByUs: taggedByUs.has(thrown),
      retryAfterMs: Number(thrown?.retryAfterMs),
    });
  } catch {
    return JSON.stringify({ index, message: 'an exception that cannot be read' });
  }
}

/** @param {Shape} shape @param {ErrorOptions} [options] */
function create({ name, message, code }, options) {
  const Class = { TypeError, SyntaxError }[name] ?? Error;
  const error = new Class(message, options);
  if (error.name !== name) {
    Object.defineProperty(error, 'name', { value: name, writable: true, configurable: true });
    Error.captureStackTrace(error, create);
  }
  return code === undefined ? error : Object.assign(error, { code });
}

/**
 * @param {Description} description
 * @param {unknown[]} thrown the exceptions that the call has kept
 * @param {AbortSignal | undefined} signal
 * @returns {unknown}
 */
function toThrowable({ origin, tags, failures }, thrown, signal) {
  if (origin.kind === 'aborted') return signal?.reason;
  const error =
    origin.kind === 'thrown'
      ? thrown[origin.index]
      : create(origin, origin.cause ? { cause: create(origin.cause) } : undefined);
  if (typeof error !== 'object' || error === null) return error;

  if (failures) {
    const value = failures.map(([key, why]) => ({ key, error: toThrowable(why, thrown, signal) }));
    // A caught exception is in its own list, and a logger's `JSON.stringify` would meet the cycle.
    const enumerable = origin.kind === 'created';
    Reflect.defineProperty(error, 'failures', { value, enumerable, configurable: true });
  }
  if (origin.kind === 'thrown' && tags.nonRetryable) taggedByUs.add(error);
  // Unlike an assignment, this does not throw if the object is frozen.
  for (const [name, value] of Object.entries(tags)) Reflect.set(error, name, value);
  return error;
}

module.exports = { describe, toThrowable };
