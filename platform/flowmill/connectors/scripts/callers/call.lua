-- Runs a Lua source as a chunk. Lua comes without JSON, so this has the little of it that is needed.
local ESCAPES = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }
local WORDS = { ["true"] = true, ["false"] = false }
local LIST = {} -- the metatable that keeps an empty list from coming back as a map

-- Reads only what Flowmill writes: no spaces, and \u for control characters alone.
local function decode(text, at)
  local first = text:sub(at, at)
  if first == '"' then
    local parts = {}
    while true do
      local stop = text:find('["\\]', at + 1)
      parts[#parts + 1] = text:sub(at + 1, stop - 1)
      if text:sub(stop, stop) == '"' then return table.concat(parts), stop + 1 end
      local letter = text:sub(stop + 1, stop + 1)
      if letter == "u" then
        local code = tonumber(text:sub(stop + 2, stop + 5), 16)
        parts[#parts + 1], at = code < 128 and string.char(code) or "?", stop + 5
      else
        parts[#parts + 1], at = ESCAPES[letter] or letter, stop + 1
      end
    end
  elseif first == "[" or first == "{" then
    local found, count = first == "[" and setmetatable({}, LIST) or {}, 0
    if text:find("^[%]}]", at + 1) then return found, at + 2 end
    repeat
      count = count + 1
      local key = count
      if first == "{" then key, at = decode(text, at + 1) end
      found[key], at = decode(text, at + 1)
    until text:sub(at, at) ~= ","
    return found, at + 1
  end
  local word = text:match("^[^,%]}]+", at)
  return tonumber(word) or WORDS[word], at + #word
end

local function encode(value)
  local kind = type(value)
  if kind == "string" then
    return '"' .. value:gsub('[%c"\\]', function(c) return ("\\u%04x"):format(c:byte()) end) .. '"'
  elseif kind == "nil" or value ~= value or value == math.huge or value == -math.huge then
    return "null"
  elseif kind == "boolean" or kind == "number" then
    return (kind == "boolean" or tonumber(tostring(value)) == value) and tostring(value) or ("%.17g"):format(value)
  elseif kind ~= "table" then
    error("the script returned a " .. kind .. ", which has no JSON form", 0)
  end
  local parts, count, last = {}, 0, 0
  for key in pairs(value) do
    count = count + 1
    last = type(key) == "number" and key >= 1 and key % 1 == 0 and math.max(last, key) or math.huge
  end
  if last < math.huge and (getmetatable(value) == LIST or (count > 0 and last == count)) then
    for index = 1, last do parts[index] = encode(value[index]) end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key, item in pairs(value) do parts[#parts + 1] = encode(tostring(key)) .. ":" .. encode(item) end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

inputs = decode(assert(io.open(os.getenv("FLOWMILL_INPUTS"), "rb")):read("*a"), 1)
local result = encode((assert(loadfile(arg[1]))()))
assert(assert(io.open(os.getenv("FLOWMILL_RESULT"), "wb")):write(result)):close()
