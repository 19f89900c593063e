// @ts-nocheck
// Models a server whose Lua is not Redis's, by changing each script on its way there.
import { createHash } from 'node:crypto';

export const hashOf = (text) => createHash('sha1').update(text).digest('hex');

/** Gives a function that wraps a Redis. Callers go on using the hash of the script that they sent. */
export function rewritingScripts(rewrite) {
  const hashes = new Map();
  const known = (hash) => hashes.get(String(hash).toLowerCase()) ?? hash;
  function change(script) {
    const changed = rewrite(script);
    if (changed !== script) hashes.set(hashOf(script), hashOf(changed));
    return changed;
  }
  return (redis) => ({
    async runExactly(words) {
      const [name, first, ...rest] = words;
      const action = `${name} ${/^script$/i.test(name) ? first : ''}`.toUpperCase();
      if (words.length < 3) return redis.runExactly(words);
      if (/^EVAL(_RO)? $/.test(action)) return redis.runExactly([name, change(first), ...rest]);
      if (/^EVALSHA(_RO)? $/.test(action)) return redis.runExactly([name, known(first), ...rest]);
      if (action === 'SCRIPT EXISTS') return redis.runExactly([name, first, ...rest.map(known)]);
      if (action !== 'SCRIPT LOAD') return redis.runExactly(words);
      await redis.runExactly([name, first, ...rest.map(change)]);
      return Buffer.from(hashOf(rest[0]));
    },
  });
}

/** Puts one line of Lua before each script, after any shebang. */
export const withPrelude = (lua) =>
  rewritingScripts((script) =>
    script.replace(/^(#![^\n]*\n)?/, (shebang) => `${shebang}${lua.replaceAll(/\n */g, ' ')} `),
  );

/** Lua for a `redis` whose commands go through `function (real, name, ...)`. */
export const interceptCommands = (intercept) => `local redis = (function (real, intercept)
  return setmetatable({
    pcall = function (...) return intercept(real, ...) end,
    call = function (...)
      local reply = intercept(real, ...)
      if type(reply) == 'table' and reply.err then error(reply) end
      return reply
    end,
  }, { __index = real })
end)(redis, ${intercept})`;
