-- Runs each part at most once, and none if the client has given this request up. It uses only core
-- Lua 5.1, and `scripts`, the callers' scripts as functions, which guard.rs puts before it.
--
-- KEYS: the list of awaited requests, this request's slot, the slots of the earlier requests that it
--       names, and the locks. The commands' own keys follow, and are only declared.
-- ARGV: 1. Numbers: how many keys come before the commands', and which request each slot is for.
--          With no such request there is no list and no slot, and nothing is recorded.
--       2. The list to store, as ",n,a,b," with this request first, or "-".
--       Then for each part: numbers, its lock's holder, and its commands. The numbers are: its
--       commands; the first and last of the results that it wants; its lock's index in KEYS, or 0;
--       1 if it is a transaction; and for each earlier request the slot's index and its place there.
--       Each command is a count of words, and the words. An EVAL has an index for its script.
--
-- It gives how many commands it ran, and then: 0 if the request is late; a text if it failed before
-- it began; or else a list with, for each part, NOT_RUN, UNKNOWN, UNSURE or its results. Those are a
-- tag and a value for each command: 0 a result, 1 an error, 2 digits, 3 an exception.
--
-- With no arguments it is only loaded. Comments and indentation are taken out before this is sent.
if not ARGV[1] then return 0 end
local NOT_RUN, UNKNOWN, UNSURE = 0, 1, 2
local calls, has_begun = 0, false

local function call(...)
  calls = calls + 1
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then error(reply.err, 0) end
  return reply
end

local function numbers_in(text)
  local numbers = {}
  for word in string.gmatch(text, '%d+') do numbers[#numbers + 1] = tonumber(word) end
  return numbers
end

-- A record is its request's number and a colon. Once the results are known they follow, each value
-- as a letter, a length or a number, a colon, and what it holds.
local record, pieces = '', {}
local function put(piece)
  pieces[#pieces + 1] = piece
  -- Some Luas put all that they join on a small stack.
  if #pieces > 999 then record, pieces = record .. table.concat(pieces), {} end
end

local function encode(value)
  local kind = type(value)
  if kind == 'string' then
    put('s' .. #value .. ':') put(value)
  elseif value == 0 then
    put('n0:')
  elseif kind == 'number' then
    put(string.format(value % 1 == 0 and 'n%.0f:' or 'n%.17e:', value))
  elseif kind ~= 'table' then
    put(value == true and 'y:' or 'f:')
  elseif value.ok == 'OK' then
    put('o:')
  else
    put('t:')
    local length = 0
    for at, item in ipairs(value) do length = at encode(item) end
    for key, item in pairs(value) do
      if type(key) ~= 'number' or key < 1 or key > length then put('k:') encode(key) encode(item) end
    end
    put('e:')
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

local function arguments(first, last)
  local list = {}
  for at = first, last do list[at - first + 1] = ARGV[at] end
  return list
end

local first, last
local function run_command()
  local name = string.upper(ARGV[first])
  if name == 'EVAL' then
    local keys_end = first + 2 + tonumber(ARGV[first + 2])
    local script = scripts[tonumber(ARGV[first + 1])]
    return (script(arguments(first + 3, keys_end), arguments(keys_end + 1, last)))
  end
  calls = calls + 1
  local value = redis.pcall(unpack(ARGV, first, last))
  -- Lua has rounded this counter, so its digits are read back.
  if type(value) == 'number' and math.abs(value) >= 2 ^ 53 then
    if name == 'HINCRBY' then return call('HGET', ARGV[first + 1], ARGV[first + 2]), true end
    if string.find(name, '^[ID][NE]CR') then return call('GET', ARGV[first + 1]), true end
  end
  return value
end

local function text_of(thrown)
  return type(thrown) == 'table' and thrown.err or 'ERR ' .. tostring(thrown)
end

local function run(at, count)
  local results = {}
  for index = 1, count do
    first, last = at + 1, at + tonumber(ARGV[at])
    at = last + 1
    local ok, value, is_digits = xpcall(run_command, text_of)
    local tag = not ok and 3 or is_digits and 2 or 0
    if type(value) == 'table' and type(value.err) == 'string' then tag, value = 1, value.err end
    results[2 * index - 1], results[2 * index] = tag, value or false
    if ARGV[first] == 'EVAL' then pcall(function() redis.setresp(2) end) end
  end
  return results
end

-- A MULTI runs nothing if one command is unknown or forbidden. Those of one name fail together.
local function is_sure(at, count)
  local can_ask, ask = pcall(function() return redis.acl_check_cmd end)
  local name = string.upper(ARGV[at + 1])
  for _ = 1, count do
    local from, to = at + 1, at + tonumber(ARGV[at])
    if not (can_ask and ask) then
      if string.upper(ARGV[from]) ~= name then return false end
    elseif ARGV[from] ~= 'EVAL' then
      local ok, is_allowed = pcall(ask, unpack(ARGV, from, to))
      if not (ok and is_allowed) then return false end
    end
    at = to + 1
  end
  return true
end

local function guard()
  local expected, records = numbers_in(ARGV[1]), {}
  local number, found = expected[2], call('MGET', unpack(KEYS, 1, expected[1]))
  for slot = 2, #expected do
    local text = found[slot] or '0:'
    local colon = string.find(text, ':', 1, true)
    local owner = tonumber(string.sub(text, 1, colon - 1))
    if owner == number then has_begun = true end
    -- A slot is used again only when no awaited request needs it.
    if owner > expected[slot] then
      if not has_begun then return 0 end
      records[slot] = UNKNOWN
    elseif owner == expected[slot] then
      records[slot] = colon < #text and decode(text, colon + 1) or UNKNOWN
    end
  end

  if number and not has_begun then
    local head = string.match(ARGV[1], ',(%d+)')
    if found[1] and numbers_in(found[1])[1] > number then
      if not string.find(found[1], ',' .. head .. ',', 1, true) then return 0 end
    elseif ARGV[2] ~= '-' then
      call('SET', KEYS[1], ARGV[2], 'EX', 'RECORD_SECONDS')
    end
    record = head .. ':'
    call('SET', KEYS[2], record, 'EX', 'RECORD_SECONDS')
  end
  has_begun = true

  local own, replies, at = {}, {}, 3
  while ARGV[at] do
    local place, head = #replies + 1, numbers_in(ARGV[at])
    local reply = NOT_RUN
    local function consult(slot, place_there)
      local known = records[slot] == UNKNOWN and UNKNOWN or records[slot] and records[slot][place_there]
      if type(known) == 'table' or known == UNKNOWN and reply == NOT_RUN then reply = known end
    end
    consult(2, place)
    for index = 6, #head, 2 do consult(head[index], head[index + 1]) end
    own[place] = NOT_RUN
    local count, lock = head[1], head[4]
    if reply == NOT_RUN and count > 0 then
      if records[2] then
        reply = records[2][place]
      elseif lock == 0 or found[lock] == ARGV[at + 1] then
        reply = head[5] == 1 and not is_sure(at + 2, count) and UNSURE or run(at + 2, count)
        own[place] = reply
      end
    end
    replies[place] = reply
    if type(reply) == 'table' and 2 * (head[3] - head[2] + 1) < #reply then
      replies[place] = {}
      for index = 2 * head[2] - 1, 2 * head[3] do table.insert(replies[place], reply[index]) end
    end
    at = at + 2
    for _ = 1, count do at = at + tonumber(ARGV[at]) + 1 end
  end

  if number and not records[2] then
    pcall(function()
      encode(own)
      call('SET', KEYS[2], record .. table.concat(pieces), 'EX', 'RECORD_SECONDS')
    end)
  end
  return replies
end

local ok, answer = pcall(guard)
if not ok and has_begun then return redis.error_reply(text_of(answer)) end
return { calls, ok and answer or type(answer) == 'table' and answer.err or tostring(answer) }
