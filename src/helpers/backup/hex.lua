-- The value of each lower-case hex digit, by its character code.
local DIGITS = {}
for value = 0, 15 do DIGITS[value + (value < 10 and 48 or 87)] = value end

-- Decodes the hex in `text`, from the position `start`. In gopher-lua string.gsub copies the whole
-- text for each match, so the digits are decoded by hand, in slices that fit the stack.
local function from_hex(text, start)
  local digits, pieces, bytes = DIGITS, {}, {}
  for first = start, #text, 2000 do
    local codes = { string.byte(text, first, first + 1999) }
    local count = #codes / 2
    for at = 1, count do bytes[at] = 16 * digits[codes[2 * at - 1]] + digits[codes[2 * at]] end
    pieces[#pieces + 1] = string.char(unpack(bytes, 1, count))
  end
  return join(pieces)
end
