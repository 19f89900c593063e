'use strict';
// Models a server whose Lua is not Redis's, by rewriting each script before Redis receives it.

const { createHash } = require('node:crypto');

/** @typedef {import('./connection.js').Redis} Redis */

/** @param {unknown} text */
const hashOf = (text) => createHash('sha1').update(String(text)).digest('hex');

/**
 * Gives a function that wraps a Redis. Callers still use the hash of their original script.
 * @param {(script: string) => string} rewrite
 * @returns {(redis: Redis) => Redis}
 */
function rewritingScripts(rewrite) {
  const hashes = new Map();
  const known = (/** @type {unknown} */ hash) => hashes.get(String(hash).toLowerCase()) ?? hash;
  /** @param {import('./connection.js').Argument} script */
  function change(script) {
    const changed = rewrite(String(script));
    if (changed !== script) hashes.set(hashOf(script), hashOf(changed));
    return changed;
  }
  return (redis) => ({
    async runExactly(argv) {
      const [name, first, ...rest] = argv;
      const action = `${name} ${/^script$/i.test(String(name)) ? first : ''}`.toUpperCase();
      if (argv.length < 3) return redis.runExactly(argv);
      if (/^EVAL(_RO)? $/.test(action)) return redis.runExactly([name, change(first), ...rest]);
      if (/^EVALSHA(_RO)? $/.test(action)) return redis.runExactly([name, known(first), ...rest]);
      if (action === 'SCRIPT EXISTS') return redis.runExactly([name, first, ...rest.map(known)]);
      if (action !== 'SCRIPT LOAD') return redis.runExactly(argv);
      await redis.runExactly([name, first, ...rest.map(change)]);
      return Buffer.from(hashOf(rest[0]));
    },
  });
}

module.exports = { hashOf, rewritingScripts };
