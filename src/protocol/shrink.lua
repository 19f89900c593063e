-- Cuts a record down to its mark, and keeps its TTL. This script may arrive late, when the slot
-- serves a newer request.
--
-- KEYS: the slot.
-- ARGV: the mark of the request whose results are no longer needed.

if redis.call('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) ~= ARGV[1] then return 0 end
if redis.pcall('SET', KEYS[1], ARGV[1], 'KEEPTTL').err then
  -- A full Redis refuses a SET only as a script's first write. This EXPIRE changes nothing.
  redis.call('EXPIRE', KEYS[1], 1, 'GT')
  redis.call('SET', KEYS[1], ARGV[1], 'KEEPTTL')
end
return 1
