// Lua that models a server whose scripts behave otherwise.
import { rewritingScripts } from '../../lib/testing/scripts.js';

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
