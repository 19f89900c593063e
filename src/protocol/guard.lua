-- Runs the parts of a request, unless a record shows that they have run, or a newer request has
-- cancelled this one. A part whose results are lost runs again only if that is harmless.
-- docs/architecture.md explains why this is safe.
--
-- KEYS: the list of awaited requests, this request's slot, the slots of the earlier requests that
--       carried its commands, and the locks. The commands' own keys follow, and are only declared.
-- ARGV: the numbers that `read_request` parses, the list to store, and then each part. A part is
--       the numbers that `read_part` parses, its lock's holder if it has a lock, and its commands.
--       A command is an argument count followed by the arguments. An EVAL has an index into
--       `scripts`, the table of callers' scripts that guard.rs puts before this text.
--
-- The answer is the number of billed commands, and then LATE, or the text of a failure that came
-- before any command ran, or a reply for each part. A reply is one of the codes below, or a list
-- with a tag and a value for each command.
--
-- Upstash's Lua differs from Redis's, so this script uses only core Lua 5.1. In gopher-lua a caught
-- error detaches closures from their upvalues, so shared mutable state is kept in tables. Its stack
-- ends near 5,000 values, so nothing is unpacked twice. `join` comes from join.lua.
-- Before the script is sent, guard.rs fills in RECORD_SECONDS, and takes out comments and indentation.

-- A call with no arguments only loads the script.
if not ARGV[1] then return 0 end

-- Where Lua lets a caller's script assign to a global, the guard still has the original.
local redis, string, math, type, tonumber, unpack, pcall, xpcall =
  redis, string, math, type, tonumber, unpack, pcall, xpcall

local LATE = 0
local NOT_RUN, RESULTS_LOST, TRANSACTION_REFUSED, TRANSACTION_UNCHECKED = 0, 1, 2, 3
local RESULT, ERROR, DIGITS, EXCEPTION = 0, 1, 2, 3
local LIST, OWN_SLOT = 1, 2
local MISSING = -1
local state = { billed = 0, has_begun = false, parts = {} }

local function call(argv)
  state.billed = state.billed + 1
  local reply = redis.pcall(unpack(argv))
  if type(reply) == 'table' and reply.err then error(reply.err, 0) end
  return reply
end

local function store(key_index, text)
  call({ 'SET', KEYS[key_index], text, 'EX', 'RECORD_SECONDS' })
end

local function text_of(thrown)
  return type(thrown) == 'table' and thrown.err and tostring(thrown.err) or 'ERR ' .. tostring(thrown)
end

local function slice(list, first, last)
  local items = {}
  for at = first, last do items[at - first + 1] = list[at] end
  return items
end

-- The arguments

local function numbers_in(text)
  local numbers = {}
  for digits in string.gmatch(text, '%d+') do numbers[#numbers + 1] = tonumber(digits) end
  return numbers
end

-- A request with no slot only checks its locks. Each slot comes with two request numbers: the
-- request that uses the slot, and the last request known to be recorded there before, or 0.
local function read_request()
  local numbers = numbers_in(ARGV[1])
  local keys_to_read, oldest_good_list, needs_mark, is_hedge, flushes, number = unpack(numbers, 1, 6)
  return {
    keys_to_read = keys_to_read, oldest_good_list = oldest_good_list, number = number,
    needs_mark = needs_mark == 1, is_hedge = is_hedge == 1, flushes = flushes == 1,
    slots = slice(numbers, 6, #numbers),
  }
end

-- Each earlier request has two numbers: the index of its slot in KEYS, and the part's place in it.
local function read_part(text)
  local numbers = numbers_in(text)
  local commands, billed, first, last, lock, transaction, is_harmless = unpack(numbers, 1, 7)
  state.parts[text] = {
    commands = commands, billed = billed, first_wanted = first, last_wanted = last, lock = lock,
    is_transaction = transaction > 0, is_vouched_for = transaction == 2,
    is_harmless = is_harmless == 1, earlier = slice(numbers, 8, #numbers),
  }
  return state.parts[text]
end

-- The records. A record starts with its request's number and a colon, and the replies are appended
-- once they are known. A value is a type letter, a length or a number, a colon, and the content.

local function put(record, piece)
  record[#record + 1] = piece
end

local function encode(record, value)
  local kind = type(value)
  if value == 0 then
    put(record, 'n0:')
  elseif kind == 'string' then
    put(record, 's' .. #value .. ':') put(record, value)
  elseif kind == 'number' then
    put(record, string.format(value % 1 == 0 and math.abs(value) <= 2 ^ 53 and 'n%.0f:' or 'n%.17e:', value))
  elseif kind ~= 'table' then
    put(record, value == true and 'y:' or 'f:')
  elseif value.ok == 'OK' then
    put(record, 'o:')
  else
    put(record, 't:')
    local length = 0
    for at, item in ipairs(value) do length = at encode(record, item) end
    for key, item in pairs(value) do
      if type(key) ~= 'number' or key < 1 or key > length then
        put(record, 'k:') encode(record, key) encode(record, item)
      end
    end
    put(record, 'e:')
  end
end

local function decode(text, at)
  local colon = string.find(text, ':', at, true)
  local kind, number = string.sub(text, at, at), tonumber(string.sub(text, at + 1, colon - 1))
  at = colon + 1
  if kind == 's' then return string.sub(text, at, at + number - 1), at + number end
  if kind == 'o' then return { ok = 'OK' }, at end
  if kind ~= 't' then return number or kind == 'y', at end
  local list, length = {}, 0
  while string.sub(text, at, at) ~= 'e' do
    local key
    if string.sub(text, at, at) == 'k' then
      key, at = decode(text, at + 2)
    else
      key, length = length + 1, length + 1
    end
    list[key], at = decode(text, at)
  end
  return list, at + 2
end

local function store_replies(replies)
  local record = { state.mark }
  encode(record, replies)
  store(OWN_SLOT, join(record))
end

-- Returns a table from each slot to its request's replies, or to RESULTS_LOST if the request began
-- but stored no replies, or to MISSING if the record may have been evicted. The second result says
-- whether a later request has taken a slot, which happens only after this request was abandoned.
local function read_records(slots, found)
  local records, is_overtaken = {}, false
  for slot = OWN_SLOT, #slots / 2 + 1 do
    local number, previous, text = slots[2 * slot - 3], slots[2 * slot - 2], found[slot] or '0:'
    local colon = string.find(text, ':', 1, true)
    local owner = tonumber(string.sub(text, 1, colon - 1))
    if owner > number then
      records[slot], is_overtaken = slot > OWN_SLOT and RESULTS_LOST or nil, true
    elseif owner == number then
      records[slot] = colon < #text and decode(text, colon + 1) or RESULTS_LOST
    elseif owner == 0 or owner ~= previous then
      records[slot] = MISSING
    end
  end
  return records, is_overtaken
end

-- INFO is not billed. A server that refuses INFO is assumed not to evict.
local function has_evicted()
  if state.has_evicted == nil then
    local _, info = pcall(redis.pcall, 'INFO')
    local policy = type(info) == 'string' and string.match(info, 'maxmemory_policy:(%a+)')
    state.has_evicted = policy and policy ~= 'noeviction' and string.find(info, 'evicted_keys:[1-9]') or false
  end
  return state.has_evicted
end

-- Looks up a part's reply in the records of the earlier requests that carried the part.
local function earlier_reply(part, records)
  local reply = NOT_RUN
  for at = 1, #part.earlier, 2 do
    local known = records[part.earlier[at]]
    if type(known) == 'table' then known = known[part.earlier[at + 1]] end
    if type(known) == 'table' then return known end
    if known == RESULTS_LOST or known == MISSING and has_evicted() then reply = RESULTS_LOST end
  end
  return reply
end

-- The commands

-- Gives a caller's script a `redis` that notes a SELECT. Only Redis's own Lua has REPL_ALL. Upstash
-- has one database, and its Lua has no room on the stack for such a wrapper.
local function redis_for_script()
  if not state.redis then
    local function watching(send)
      return function (...)
        state.has_selected = state.has_selected or string.upper(tostring((...))) == 'SELECT'
        return send(...)
      end
    end
    local wrappers = { call = watching(redis.call), pcall = watching(redis.pcall) }
    state.redis = redis.REPL_ALL and setmetatable(wrappers, { __index = redis }) or redis
  end
  return state.redis
end

-- No command gives a script the number of its database, but only that database has this request's mark.
local function return_to_own_database()
  state.has_selected = false
  for database = 0, math.huge do
    if not state.mark or redis.pcall('SELECT', database).err then break end
    if redis.pcall('GET', KEYS[OWN_SLOT]) == state.mark then return end
  end
  call({ 'SELECT', 0 })
end

-- What a caller's script has set must not outlast that script.
local function undo_settings()
  pcall(function() redis.setresp(2) end)
  pcall(function() redis.set_repl(redis.REPL_ALL) end)
  if state.has_selected then return_to_own_database() end
end

local function run_command()
  local first, last = state.first, state.last
  if ARGV[first] == 'EVAL' then
    local keys_end = first + 2 + tonumber(ARGV[first + 2])
    local script = scripts[tonumber(ARGV[first + 1])]
    -- Parentheses around a returned call do not drop its further values in gopher-lua.
    local own = redis_for_script()
    local value = script(slice(ARGV, first + 3, keys_end), slice(ARGV, keys_end + 1, last), own, own)
    return value
  end
  local value = redis.pcall(unpack(ARGV, first, last))
  -- Lua has rounded this counter, so the exact value is read back as a string.
  if type(value) == 'number' and math.abs(value) >= 2 ^ 53 then
    local name = string.upper(ARGV[first])
    if name == 'HINCRBY' then return call({ 'HGET', ARGV[first + 1], ARGV[first + 2] }), true end
    if string.find(name, '^[ID][NE]CR') then return call({ 'GET', ARGV[first + 1] }), true end
  end
  return value
end

local function run_commands(part, at)
  state.billed = state.billed + part.billed
  local results = {}
  for index = 2, 2 * part.commands, 2 do
    state.first, state.last = at + 1, at + tonumber(ARGV[at])
    local ok, value, is_digits = xpcall(run_command, text_of)
    local tag = not ok and EXCEPTION or is_digits and DIGITS or RESULT
    if type(value) == 'table' and type(value.err) == 'string' then tag, value = ERROR, value.err end
    results[index - 1] = tag
    results[index] = value or false
    if ARGV[at + 1] == 'EVAL' then undo_settings() end
    at = state.last + 1
  end
  return results
end

-- Lua may lack acl_check_cmd, or have one that only raises an error. So the function is trusted
-- only once it has allowed the MGET that this script has already run.
local function can_check()
  local ok, is_trusted = pcall(function() return redis.acl_check_cmd('MGET', KEYS[1]) end)
  return ok and is_trusted
end

-- A MULTI runs nothing if one command is unknown or forbidden, so the guard checks each one first.
-- Returns the reply for a transaction that must not begin.
local function check_transaction(part, at)
  if not can_check() then return not part.is_vouched_for and TRANSACTION_UNCHECKED end
  for _ = 1, part.commands do
    local last = at + tonumber(ARGV[at])
    if ARGV[at + 1] ~= 'EVAL' then
      local ok, is_allowed = pcall(redis.acl_check_cmd, unpack(ARGV, at + 1, last))
      if not (ok and is_allowed) then return TRANSACTION_REFUSED end
    end
    at = last + 1
  end
end

-- Returns a part's reply, and the value to record for the part. Results from an earlier request's record
-- are not stored again, since later retries read that record too. RESULTS_LOST stands in for them.
local function answer_part(part, at, has_lock, records, own_reply)
  local known = earlier_reply(part, records)
  if type(known) == 'table' then return known, RESULTS_LOST end
  if own_reply then return own_reply end
  if part.commands == 0 or not has_lock or known == RESULTS_LOST and not part.is_harmless then
    return known, known
  end
  local obstacle = part.is_transaction and check_transaction(part, at)
  local reply = obstacle and (known == RESULTS_LOST and known or obstacle) or run_commands(part, at)
  return reply, reply
end

local function wanted_of(part, reply)
  local first, last = 2 * part.first_wanted - 1, 2 * part.last_wanted
  return type(reply) == 'table' and last - first + 1 < #reply and slice(reply, first, last) or reply
end

-- `own_record` is set if another copy of this request has already begun.
local function answer_parts(records, found, own_record)
  local replies, recorded, at = {}, {}, 3
  while ARGV[at] do
    local place, part = #replies + 1, state.parts[ARGV[at]] or read_part(ARGV[at])
    local has_lock = part.lock == 0 or found[part.lock] == ARGV[at + 1]
    at = at + (part.lock == 0 and 1 or 2)
    local own_reply = type(own_record) == 'table' and own_record[place] or own_record
    local reply, to_record = answer_part(part, at, has_lock, records, own_reply)
    replies[place], recorded[place] = wanted_of(part, reply), to_record
    for _ = 1, part.commands do at = at + tonumber(ARGV[at]) + 1 end
  end
  return replies, recorded
end

-- The list is ",n,a,b,", where n is the request that stored it, and a and b are the earlier
-- requests that were still awaited. Returns nil if that list cancels this request. Otherwise this
-- function stores the request's own list, if the stored list is out of date.
local function check_list(request, digits, found)
  local list = found[LIST]
  local stored_by = list and tonumber(string.match(list, '%d+')) or 0
  if stored_by > request.number then return string.find(list, ',' .. digits .. ',', 1, true) end
  if stored_by < request.oldest_good_list then
    found[LIST] = ARGV[2]
    store(LIST, ARGV[2])
  end
  return true
end

local function guard()
  local request = read_request()
  local found = request.keys_to_read > 0 and call({ 'MGET', unpack(KEYS, 1, request.keys_to_read) }) or {}
  local records, is_overtaken = read_records(request.slots, found)
  local own_record = records[OWN_SLOT] ~= MISSING and records[OWN_SLOT]
  local is_first_copy = request.number and not own_record
  local digits = request.number and string.format('%.0f', request.number)

  if is_first_copy then
    if is_overtaken or not check_list(request, digits, found) then return LATE end
    if request.is_hedge and records[OWN_SLOT] == MISSING and has_evicted() then
      return 'TRYAGAIN the record of the first copy may have been evicted'
    end
    -- The mark comes before any command, so that a request which cannot be recorded runs nothing.
    -- Redis also checks its memory only at a script's first write.
    state.mark = digits .. ':'
    if request.needs_mark then store(OWN_SLOT, state.mark) end
  end
  state.has_begun = true
  local replies, recorded = answer_parts(records, found, own_record)
  if is_first_copy then
    local is_stored, refusal = pcall(store_replies, recorded)
    -- With neither a mark nor a record, another copy can still run. So a refusal settles nothing.
    local was_refused = not request.needs_mark and type(recorded[1]) == 'table' and recorded[1][1] == ERROR
    if was_refused and not is_stored then return tostring(refusal) end
  end
  if request.flushes and found[LIST] then pcall(store, LIST, found[LIST]) end
  return replies
end

local ok, answer = pcall(guard)
if ok then return { state.billed, answer } end
if state.has_begun then return redis.error_reply('ERR the guard failed midway: ' .. text_of(answer)) end
return { state.billed, type(answer) == 'table' and answer.err or tostring(answer) }
