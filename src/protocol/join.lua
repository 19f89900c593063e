-- Joins a list of strings of any length. gopher-lua pushes every item of a table.concat onto a
-- stack of about 5,000 values, so a long list is joined in rounds.
local function join(pieces)
  if #pieces <= 1000 then return table.concat(pieces) end
  local chunks = {}
  for first = 1, #pieces, 1000 do
    chunks[#chunks + 1] = table.concat(pieces, '', first, math.min(first + 999, #pieces))
  end
  return join(chunks)
end
