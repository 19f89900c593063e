-- Runs each operation at most once, and none if the client has given this request up.
--
-- KEYS: the process's record, this request's, those of its earlier attempts, the locks, and then
--       the commands' own keys, which are only declared.
-- ARGV: how many records and locks there are; the requests in flight as ",n,a,b,", this one first;
--       and then for each operation its id, its lock's index in KEYS (or 0), the lock's holder, and
--       the number of its commands. Each command is a count of words, and the words.
-- Gives 0 if the request was given up. Else it gives, for each operation, 0 if its lock is not
-- held, or a list with a tag and a value for each command: 0 a result, 1 an error, 2 digits.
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
local done, replies, at = {}, {}, 4
for i = 2, records do
  if found[i] then
    for id, reply in pairs(cmsgpack.unpack(found[i])) do done[id] = reply end
  end
end
while ARGV[at] do
  local id, lock, reply = ARGV[at], tonumber(ARGV[at + 1]), {}
  local runs = not done[id] and (lock == 0 or found[lock] == ARGV[at + 2])
  at = at + 4
  for i = 1, tonumber(ARGV[at - 1]) do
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
  if runs then done[id] = reply end
  replies[#replies + 1] = done[id] or 0
end
-- A server that refuses these has refused the writes above too, and their errors say why.
redis.pcall('SET', KEYS[1], flying, 'EX', RECORD_SECONDS)
redis.pcall('SET', KEYS[2], pack(done), 'EX', RECORD_SECONDS)
return replies
