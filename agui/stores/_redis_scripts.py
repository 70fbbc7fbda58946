"""The Lua that makes each change to Redis atomic. Expiry goes by Redis's clock, so replicas need not agree on time."""

# KEYS: the expected keys, then the written ones. ARGV: how many are expected, then two for each key:
# ("1", value) or ("0", "") for one that is expected; (milliseconds, value) for a write, and ("0", "") for a delete.
WRITE = """
local expected = tonumber(ARGV[1])
for i = 1, expected do
  if redis.call('GET', KEYS[i]) ~= (ARGV[2 * i] == '1' and ARGV[2 * i + 1]) then return 0 end
end
for i = expected + 1, #KEYS do
  if ARGV[2 * i] == '0' then
    redis.call('DEL', KEYS[i])
  else
    redis.call('SET', KEYS[i], ARGV[2 * i + 1], 'PX', ARGV[2 * i])
  end
end
return 1
"""

# KEYS: the stream. ARGV: id, value, milliseconds. A writer that lost the reply may send the same entry again.
APPEND = """
local added = redis.pcall('XADD', KEYS[1], ARGV[1], 'v', ARGV[2])
if type(added) == 'table' and added.err and not string.find(added.err, 'equal or smaller', 1, true) then
  return added
end
redis.call('PEXPIRE', KEYS[1], ARGV[3])
"""

# An index is two sorted sets. KEYS: its members in byte order, and the same members by expiry.
_PURGE = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function purge()
  local expired = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now, 'LIMIT', 0, 256)
  if #expired > 0 then
    redis.call('ZREM', KEYS[1], unpack(expired))
    redis.call('ZREM', KEYS[2], unpack(expired))
  end
  return #expired == 256
end
"""

# ARGV: member, milliseconds.
INDEX = (
    _PURGE
    + """
redis.call('ZADD', KEYS[1], 0, ARGV[1])
redis.call('ZADD', KEYS[2], now + ARGV[2], ARGV[1])
local last = redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2]
purge()
redis.call('PEXPIREAT', KEYS[1], last)
redis.call('PEXPIREAT', KEYS[2], last)
"""
)

# ARGV: the members.
UNINDEX = """
for _, member in ipairs(ARGV) do
  redis.call('ZREM', KEYS[1], member)
  redis.call('ZREM', KEYS[2], member)
end
"""

# ARGV: after, limit. Gives 0 while there is more to purge, so that no one call holds Redis up.
MEMBERS = (
    _PURGE
    + """
if purge() then return 0 end
return redis.call('ZRANGEBYLEX', KEYS[1], '(' .. ARGV[1], '+', 'LIMIT', 0, ARGV[2])
"""
)
