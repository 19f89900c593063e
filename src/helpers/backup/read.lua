-- Runs a read that plain JSON cannot carry, because an argument is binary or the result is too
-- large for one reply.
--
-- KEYS: the key.
-- ARGV: the positions of the slice's first and last byte, and then the command in hex, with a dash
--       in the key's place. A field name that is too large to send is given as # and its SHA-1.
--       If the first position is 0, the script returns the command's result unchanged.
--
-- Otherwise the script encodes the result as RESP, and returns the SHA-1 of the encoded text, its
-- length and the slice. `join` and `from_hex` come from join.lua and hex.lua.

local function field_with_hash(hash)
  for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    if redis.sha1hex(field) == hash then return field end
  end
  return ''
end

local function argument_for(argument)
  if argument == '-' then return KEYS[1] end
  if string.sub(argument, 1, 1) == '#' then return field_with_hash(string.sub(argument, 2)) end
  return from_hex(argument, 1)
end

local argv = {}
for at = 3, #ARGV do argv[at - 2] = argument_for(ARGV[at]) end
local result = redis.call(unpack(argv))
if ARGV[1] == '0' then return result end

local parts = {}
local function put(value)
  if type(value) == 'table' then
    parts[#parts + 1] = '*' .. #value .. '\r\n'
    for _, item in ipairs(value) do put(item) end
  else
    local text = type(value) == 'number' and string.format('%.0f', value) or value or ''
    parts[#parts + 1] = '$' .. #text .. '\r\n'
    parts[#parts + 1] = text
  end
end
put(result)
local text = join(parts)
return { redis.sha1hex(text), #text, string.sub(text, tonumber(ARGV[1]), tonumber(ARGV[2])) }
