"""The Lua that makes each change to Redis atomic. Expiry goes by Redis's clock, so replicas need not agree on time."""

# An index is two sorted sets: its members in byte order, and the same members by expiry.
_INDEXES = """
local function clock()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local function purge(sorted, dated, now)
  local expired = redis.call('ZRANGEBYSCORE', dated, '-inf', now, 'LIMIT', 0, 256)
  if #expired > 0 then
    redis.call('ZREM', sorted, unpack(expired))
    redis.call('ZREM', dated, unpack(expired))
  end
  return #expired == 256
end
local function list(sorted, dated, member, milliseconds)
  local now = clock()
  redis.call('ZADD', sorted, 0, member)
  redis.call('ZADD', dated, now + milliseconds, member)
  local last = redis.call('ZRANGE', dated, -1, -1, 'WITHSCORES')[2]
  purge(sorted, dated, now)
  redis.call('PEXPIREAT', sorted, last)
  redis.call('PEXPIREAT', dated, last)
end
local function unlist(sorted, dated, member)
  redis.call('ZREM', sorted, member)
  redis.call('ZREM', dated, member)
end
"""

# KEYS: the expected keys, the written ones, and two for each member's index.
# ARGV: how many are expected, how many are expected or written, then two for each of those and for each member:
# ("1", value) or ("0", "") for one that is expected; (milliseconds, value) for a write, and ("0", "") for a delete;
# (milliseconds, member) to list one, and ("", member) to take it out.
WRITE = (
    _INDEXES
    + """
local expected, values = tonumber(ARGV[1]), tonumber(ARGV[2])
for i = 1, expected do
  if redis.call('GET', KEYS[i]) ~= (ARGV[2 * i + 1] == '1' and ARGV[2 * i + 2]) then return 0 end
end
for key = values + 1, #KEYS, 2 do
  local at = values + key + 2
  if ARGV[at] ~= '' then list(KEYS[key], KEYS[key + 1], ARGV[at + 1], ARGV[at]) end
end
for i = expected + 1, values do
  if ARGV[2 * i + 1] == '0' then
    redis.call('DEL', KEYS[i])
  else
    redis.call('SET', KEYS[i], ARGV[2 * i + 2], 'PX', ARGV[2 * i + 1])
  end
end
for key = values + 1, #KEYS, 2 do
  local at = values + key + 2
  if ARGV[at] == '' then unlist(KEYS[key], KEYS[key + 1], ARGV[at + 1]) end
end
return 1
"""
)

# KEYS: the stream. ARGV: id, value, milliseconds. A writer that lost the reply may send the same entry again.
APPEND = """
local added = redis.pcall('XADD', KEYS[1], ARGV[1], 'v', ARGV[2])
if type(added) == 'table' and added.err and not string.find(added.err, 'equal or smaller', 1, true) then
  return added
end
redis.call('PEXPIRE', KEYS[1], ARGV[3])
"""

# In the rest, KEYS are one index. ARGV: member, milliseconds.
INDEX = _INDEXES + "list(KEYS[1], KEYS[2], ARGV[1], ARGV[2])"

# ARGV: the members.
UNINDEX = _INDEXES + "for _, member in ipairs(ARGV) do unlist(KEYS[1], KEYS[2], member) end"

# ARGV: after, limit. Gives 0 while there is more to purge, so that no one call holds Redis up.
MEMBERS = (
    _INDEXES
    + """
if purge(KEYS[1], KEYS[2], clock()) then return 0 end
return redis.call('ZRANGEBYLEX', KEYS[1], '(' .. ARGV[1], '+', 'LIMIT', 0, ARGV[2])
"""
)
