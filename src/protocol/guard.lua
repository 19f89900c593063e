-- Runs each part at most once, and none if the client has given this request up.
--
-- KEYS: the process's record, this request's, those of its earlier attempts, the locks, and then
--       the commands' own keys, which are only declared.
-- ARGV: how many records and locks there are; the requests in flight as ",n,a,b,", this one first;
--       and then for each part a list of numbers, the lock's holder, and its commands. The numbers
--       are: its commands, the first and last of the results that it wants, its lock's index in
--       KEYS (or 0), and for each earlier request the record's index and the part's place in it.
--       Each command is a count of words, and the words.
-- Gives 0 if the request was given up, and an error's text if it cannot be recorded. Else it gives,
-- for each part, 0 if it has not run, or a list with a tag and a value for each command: 0 a
-- result, 1 an error, 2 digits.
--
-- Comments and indentation are taken out before this is sent.
local can_record, pack = pcall(function() return cmsgpack.pack end)
if not can_record then return redis.error_reply('ERR unknown command cmsgpack.pack') end
local records, flying = tonumber(ARGV[1]), ARGV[3]
local found = redis.call('MGET', unpack(KEYS, 1, records + ARGV[2]))
local number, newest = string.match(flying, '%d+'), found[1]
if newest and tonumber(string.match(newest, '%d+')) > tonumber(number) then
  if not string.find(newest, ',' .. number .. ',', 1, true) then return 0 end
  flying = newest
end
local noted = redis.pcall('SET', KEYS[1], flying, 'EX', RECORD_SECONDS)
if noted.err then return noted.err end
for i = 2, records do found[i] = found[i] and cmsgpack.unpack(found[i]) end
local own, replies, at = {}, {}, 4
while ARGV[at] do
  local place, head = #replies + 1, {}
  for word in string.gmatch(ARGV[at], '%d+') do head[#head + 1] = tonumber(word) end
  local reply = found[2] and found[2][place] or 0
  for i = 5, #head, 2 do
    if reply == 0 and found[head[i]] then reply = found[head[i]][head[i + 1]] end
  end
  local runs = reply == 0 and head[1] > 0 and not found[2]
    and (head[4] == 0 or found[head[4]] == ARGV[at + 1])
  if runs then reply = {} end
  at = at + 2
  for i = 1, head[1] do
    local first, last = at + 1, at + ARGV[at]
    at = last + 1
    if runs then
      local tag, value = 0, redis.pcall(unpack(ARGV, first, last))
      if type(value) == 'table' and value.err then
        tag, value = 1, value.err
      -- Lua has rounded this counter, so its digits are read back.
      elseif type(value) == 'number' and math.abs(value) >= 2 ^ 53 then
        local name = string.upper(ARGV[first])
        if name == 'HINCRBY' then
          tag, value = 2, redis.call('HGET', ARGV[first + 1], ARGV[first + 2])
        elseif string.find(name, '^[ID][NE]CR') then
          tag, value = 2, redis.call('GET', ARGV[first + 1])
        end
      end
      reply[2 * i - 1], reply[2 * i] = tag, value
    end
  end
  own[place], replies[place] = runs and reply or 0, 0
  if reply ~= 0 then
    replies[place] = {}
    for i = 2 * head[2] - 1, 2 * head[3] do table.insert(replies[place], reply[i]) end
  end
end
if not found[2] then redis.pcall('SET', KEYS[2], pack(own), 'EX', RECORD_SECONDS) end
return replies
