'use strict';
// Emulates Upstash's script flag `allow-key-locking` on plain Redis. The flag is removed, and the
// script gets a wrapped `redis` object that refuses the calls that Upstash's docs forbid.

const { rewritingScripts } = require('./scripts.js');

const FLAG = 'allow-key-locking';
let checker = '';

/**
 * Reads each command's key positions from `COMMAND`, which reports only fixed positions.
 * @param {import('./connection.js').Redis} redis
 */
async function learnKeyPlaces(redis) {
  if (checker) return;
  const commands = /** @type {string[][]} */ (await redis.runExactly(['COMMAND']));
  const places = commands
    .map(([name, , , ...place]) => ({ name, place: place.slice(0, 3).map(Number) }))
    .filter(({ place: [first] }) => first > 0)
    .map(
      ({ name, place: [first, last, step] }) => `["${name}"]={${first + 1},${last + 1},${step}}`,
    );
  checker = `local redis = (function (real)
    local places, declared = {${places}}, {}
    for _, key in ipairs(KEYS) do declared[key] = true end
    local function refusal(argv)
      local name = string.lower(argv[1] or '')
      if name == 'flushdb' or name == 'flushall' then return 'ERR ' .. name .. ' is not allowed with ${FLAG}' end
      local place = places[name] or { 1, -#argv, 1 }
      for at = place[1], math.min(#argv, place[2] > 0 and place[2] or #argv + place[2]), place[3] do
        if not declared[tostring(argv[at])] then return 'ERR undeclared key with ${FLAG}: ' .. argv[at] end
      end
    end
    return setmetatable({
      call = function (...) local err = refusal({...}) if err then error({ err = err }) end return real.call(...) end,
      pcall = function (...) local err = refusal({...}) return err and { err = err } or real.pcall(...) end,
    }, { __index = real })
  end)(redis) `.replaceAll(/\n */g, ' ');
}

/** @param {string} script */
function withoutFlag(script) {
  const [, flags, body] = /^#!lua +flags=(\S+)[^\n]*\n([^]*)/.exec(script) ?? [];
  if (!flags?.split(',').includes(FLAG)) return script;
  const others = flags.split(',').filter((flag) => flag !== FLAG);
  return `#!lua flags=${others}\n${checker}${body}`;
}

/**
 * Wraps a Redis connection so that it appears to support the flag, unless the server really does.
 * @param {import('./connection.js').Redis} redis
 */
async function withKeyLocking(redis) {
  try {
    await redis.runExactly(['SCRIPT', 'LOAD', `#!lua flags=${FLAG}\nreturn 0`]);
    return redis;
  } catch {
    await learnKeyPlaces(redis);
    return rewritingScripts(withoutFlag)(redis);
  }
}

module.exports = { withKeyLocking };
