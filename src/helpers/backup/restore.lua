-- Builds each key under a temporary name, and renames the key once it is whole.
--
-- KEYS: the keys to store, and the temporary keys.
-- ARGV: 1 to leave existing keys alone (or else 0), and then these fields for each part of a key:
--       the indexes in KEYS of the key and of its temporary key,
--       1 if an earlier part has created the temporary key (or else 0),
--       the ending, which is MORE if parts follow, and otherwise NEVER or the key's expiry,
--       the number of commands, and the commands, each as an argument count and the arguments.
--
-- An argument that starts with a tilde is encoded or is a placeholder: see `argument_for`.
--
-- The script returns the number of commands that ran, and a list with a 1 for each part that stored
-- its key and a 0 for each other part. After a failure, the failed command's name and its error
-- follow.
--
-- In gopher-lua a caught error disconnects closures from their outer locals, so all mutable state
-- is kept in a table. `from_hex` comes from hex.lua.

local TILDE = 126
local state = { at = 1, billed = 0, stored = {} }

local function take()
  state.at = state.at + 1
  return ARGV[state.at]
end

-- The command is a table, since passing on varargs would put each argument on the stack twice.
local function call(argv)
  state.billed, state.name = state.billed + 1, argv[1]
  local reply = redis.pcall(unpack(argv))
  if type(reply) == 'table' and reply.err then error(reply.err, 0) end
  return reply
end

local function expect(is_there)
  if not is_there then error('ERR the earlier pieces of the key have expired or were deleted', 0) end
end

-- ~t is the temporary key. ~s is the scratch key, which follows the temporary key in KEYS and
-- collects arguments that are too large for one request. ~r is a byte range of the scratch key, and
-- ~h marks bytes written in hex.
local function argument_for(argument)
  local kind = string.sub(argument, 2, 2)
  if kind == 't' then return KEYS[state.temporary] end
  if kind == 's' then return KEYS[state.temporary + 1] end
  if kind == 'r' then
    local first, last = string.match(argument, '(%d+),(%d+)')
    local bytes = call({ 'GETRANGE', KEYS[state.temporary + 1], first, last })
    expect(#bytes == last - first + 1)
    return bytes
  end
  return from_hex(argument, 3)
end

local function run_command()
  local argv, count = {}, tonumber(take())
  for index = 1, count do
    local argument = ARGV[state.at + index]
    argv[index] = string.byte(argument, 1, 1) == TILDE and argument_for(argument) or argument
  end
  state.at = state.at + count
  call(argv)
end

local function rename(temporary, key)
  local keeps_existing = ARGV[1] == '1'
  local ok, reply = pcall(call, { keeps_existing and 'RENAMENX' or 'RENAME', temporary, key })
  -- A missing temporary key is not an error: Redis deletes a hash when its last field expires.
  if not ok and not string.find(reply, 'no such key') then error(reply, 0) end
  if reply == 0 then call({ 'DEL', temporary }) end
  return ok and reply ~= 0
end

-- Redis evicts only between commands, so a temporary key that is deleted now has evicted nothing.
-- The margin is for the next request. INFO is not billed. Upstash has its own names for the sizes.
local function expect_room()
  local _, info = pcall(redis.pcall, 'INFO')
  if type(info) ~= 'string' then return end
  local function field(name) return string.match(info, '\n' .. name .. ':([%w-]+)') end
  local used = tonumber(field('total_data_size') or field('used_memory') or '')
  local limit = tonumber(field('max_data_size') or field('maxmemory') or '')
  local policy, margin = field('maxmemory_policy'), 0
  for at = 1, #ARGV do margin = margin + 2 * #ARGV[at] end
  if policy and policy ~= 'noeviction' and used and limit and limit > 0 and used + margin > limit then
    state.name = 'restore of'
    error('OOM a temporary copy of this key would evict other keys. Delete the key first, or free some memory', 0)
  end
end

local function run_part()
  local key = KEYS[tonumber(take())]
  state.temporary = tonumber(take())
  local temporary, has_begun, ending = KEYS[state.temporary], take() == '1', take()
  -- Redis checks its memory only at a script's first write, so that write must not be the EXPIRE.
  if has_begun then expect(call({ 'EXISTS', temporary }) == 1) end
  for _ = 1, tonumber(take()) do run_command() end
  if ending == 'MORE' then
    call({ 'EXPIRE', temporary, 'RECORD_SECONDS' })
    expect_room()
    return 0
  end
  if not rename(temporary, key) then return 0 end
  if ending ~= 'NEVER' then call({ 'PEXPIREAT', key, ending }) elseif has_begun then call({ 'PERSIST', key }) end
  return 1
end

while ARGV[state.at + 1] do
  local ok, outcome = pcall(run_part)
  if not ok then
    -- Both commands are tried for the cleanup, because an ACL may allow only one of them.
    redis.pcall('EXPIRE', KEYS[state.temporary], 'RECORD_SECONDS')
    redis.pcall('DEL', KEYS[state.temporary])
    return { state.billed + 2, state.stored, state.name or '', tostring(outcome) }
  end
  state.stored[#state.stored + 1] = outcome
end
return { state.billed, state.stored }
