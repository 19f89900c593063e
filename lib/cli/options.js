'use strict';
// The options that several commands share, and how they are read.

/**
 * @typedef {{ match?: string[], exclude?: string[], prefix?: string, 'keep-existing'?: boolean, 'no-expiry'?: boolean }} Flags
 * @typedef {Pick<import('../../index.js').RestoreOptions, 'match' | 'exclude' | 'keepExisting' | 'noExpiry'>} Choices
 */

const KEY_OPTIONS = /** @type {const} */ ({
  match: { type: 'string', multiple: true },
  exclude: { type: 'string', multiple: true },
  prefix: { type: 'string' },
});

const KEY_HELP = `  --match GLOB     Only the keys that match, such as 'user:*'. It may be repeated.
  --exclude GLOB   Leave out the keys that match. It may be repeated.
  --prefix PREFIX  The keys have PREFIX in the database, but not in the file or in a GLOB.`;

/**
 * Drops `undefined` values, because the client refuses some options that are set to `undefined`.
 * @template {object} Given
 * @param {Given} given
 * @returns {any}
 */
const withoutUnset = (given) =>
  Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));

/** @param {Flags} flags @returns {import('../../index.js').ClientSettings} */
const settingsOf = ({ prefix }) => withoutUnset({ prefix });

/** @param {Flags} flags @returns {Choices} */
const choicesOf = ({ match, exclude, 'keep-existing': keepExisting, 'no-expiry': noExpiry }) =>
  withoutUnset({ match, exclude, keepExisting, noExpiry });

/** A mistake in the command line. The exit status is 2. */
class UsageError extends Error {}

/**
 * @param {Record<string, unknown>} flags
 * @param {string} name
 * @param {string} wanted
 * @param {(number: number) => boolean} [fits]
 */
function numberIn(flags, name, wanted, fits = () => true) {
  if (flags[name] === undefined) return undefined;
  const text = String(flags[name]).trim();
  if (/^\d*\.?\d+$/.test(text) && fits(Number(text))) return Number(text);
  throw new UsageError(`--${name} must be ${wanted}, and not ${text}`);
}

module.exports = { KEY_HELP, KEY_OPTIONS, UsageError, choicesOf, numberIn, settingsOf };
