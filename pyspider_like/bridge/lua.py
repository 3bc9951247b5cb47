"""The steps that must be atomic in Redis. What a bridge has taken lies in a hash of its own until it is answered,
and a sorted set says until when each such hash counts as a live bridge's."""

# KEYS: the source, its holders, our hash. ARGV: how long we may be silent, in ms; negative when we shut down.
# Requeues dead bridges' entries, so that the oldest is taken first.
BEAT = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[2], now + ARGV[1], KEYS[3])
for _, dead in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now)) do
    local tickets = redis.call('HKEYS', dead)
    table.sort(tickets, function(a, b) return tonumber(a) > tonumber(b) end)
    for _, ticket in ipairs(tickets) do redis.call('RPUSH', KEYS[1], redis.call('HGET', dead, ticket)) end
    redis.call('DEL', dead)
    redis.call('ZREM', KEYS[2], dead)
end
"""

# As BEAT, with more ARGV: how many to take, the first one's ticket, and how many bytes of each to return.
TAKE = f"""
{BEAT}
local taken = redis.call('RPOP', KEYS[1], ARGV[2]) or {{}}
for i, entry in ipairs(taken) do
    redis.call('HSET', KEYS[3], ARGV[3] + i - 1, entry)
    taken[i] = string.sub(entry, 1, ARGV[4])
end
return taken
"""

# KEYS: our hash, the served keys, the log, the rejected list.
# ARGV: a reply's lifetime, the length of those two lists, then for each request its ticket, the reply's key
# (empty for none), the reply, and its record (empty for none).
# One that is no longer in our hash has gone to another bridge, and gets its one reply from that.
SETTLE = """
for i = 3, #ARGV, 4 do
    local key, record = ARGV[i + 1], ARGV[i + 3]
    if redis.call('HEXISTS', KEYS[1], ARGV[i]) == 1 and record ~= '' then
        local kind = redis.call('TYPE', key)['ok']
        if key ~= '' and (kind == 'none' or kind == 'list') and redis.call('SISMEMBER', KEYS[2], key) == 0 then
            redis.call('RPUSH', key, ARGV[i + 2])
            redis.call('EXPIRE', key, ARGV[1])
        else
            local entry = cjson.decode(record)
            if key ~= '' then entry['error'] = 'Its reply cannot go to ' .. key .. ', which has another use.' end
            record = cjson.encode(entry)
            redis.call('LPUSH', KEYS[4], record)
        end
        redis.call('LPUSH', KEYS[3], record)
    end
    redis.call('HDEL', KEYS[1], ARGV[i])
end
redis.call('LTRIM', KEYS[3], 0, ARGV[2] - 1)
redis.call('LTRIM', KEYS[4], 0, ARGV[2] - 1)
"""
