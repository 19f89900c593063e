'use strict';
// Converts exceptions for Rust (src/error/thrown.rs) and back (src/node/output/description.rs).

/**
 * @typedef {{ name: string, message: string, code?: string }} Shape
 * @typedef {object} Description
 * @property {({ kind: 'created', cause: Shape | null, isTransient: boolean } & Shape) | { kind: 'thrown', id: number, addToCause: string | null } | { kind: 'aborted' }} origin
 * @property {Record<string, unknown>} tags
 * @property {[string, Description][] | null} failures
 */

/** Exceptions that we tagged `nonRetryable`. A stub may throw the same object in a later call. */
const taggedByUs = new WeakSet();
/** Whether each error that we created is transient. @type {WeakMap<object, boolean>} */
const transience = new WeakMap();
/** Values that Rust refers to by id, such as exceptions. @type {Map<number, unknown>} */
const kept = new Map();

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
 * @returns {string} what Rust needs to know of it, as JSON
 */
function describe(thrown) {
  try {
    return JSON.stringify({
      ...shapeOf(thrown),
      cause: thrown?.cause ? shapeOf(thrown.cause) : null,
      nonRetryable: Boolean(thrown?.nonRetryable),
      isTaggedByUs: taggedByUs.has(thrown),
      knownTransient: transience.get(thrown),
      hasHttpStatus: typeof thrown?.httpStatus === 'number',
      retryAfterMs: Number(thrown?.retryAfterMs),
    });
  } catch {
    return JSON.stringify({ message: 'an exception that cannot be read' });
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

/** @param {any} error @param {string} text */
function addToCause({ cause }, text) {
  if (typeof cause?.message === 'string' && !cause.message.endsWith(text)) {
    Reflect.set(cause, 'message', cause.message + text);
  }
}

/**
 * Looks up the exceptions that `description` refers to before Rust releases them, and returns a
 * function that creates the value to throw.
 * @param {Description} description
 * @returns {(signal?: AbortSignal, fields?: object) => unknown}
 */
function prepareThrow({ origin, tags, failures }) {
  const original = origin.kind === 'thrown' ? kept.get(origin.id) : undefined;
  const byKey = failures?.map(([key, why]) => ({ key, make: prepareThrow(why) }));

  return (signal, fields) => {
    if (origin.kind === 'aborted') return signal?.reason;
    const isOurs = origin.kind === 'created';
    const error = isOurs
      ? create(origin, origin.cause ? { cause: create(origin.cause) } : undefined)
      : original;
    if (typeof error !== 'object' || error === null) return error;

    const { mayHaveRun, ...plainTags } = tags;
    /**
     * On an exception that we did not create, the property is not enumerable. That exception then
     * prints as before, even if it appears in its own `failures`.
     */
    const addQuietly = (/** @type {string} */ name, /** @type {unknown} */ value) =>
      Reflect.defineProperty(error, name, {
        value,
        enumerable: isOurs,
        configurable: true,
        writable: true,
      });
    if (byKey)
      addQuietly(
        'failures',
        byKey.map(({ key, make }) => ({ key, error: make(signal) })),
      );
    if (mayHaveRun) addQuietly('mayHaveRun', true);
    if (isOurs) transience.set(error, origin.isTransient);
    else if (origin.addToCause) addToCause(error, origin.addToCause);
    if (!isOurs && tags.nonRetryable) taggedByUs.add(error);
    // Unlike an assignment, this does not throw if the object is frozen.
    for (const [name, value] of Object.entries({ ...plainTags, ...fields })) {
      Reflect.set(error, name, value);
    }
    return error;
  };
}

/** @param {any} value @returns {value is import('../../index.js').CaughtError} */
const isRedisError = (value) => transience.has(value);

module.exports = { describe, isRedisError, kept, prepareThrow };
