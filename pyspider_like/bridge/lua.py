"""The steps that must be atomic in Redis. What a bridge has taken lies in a hash of its own until it is answered,
and a sorted set says until when each such hash counts as a live bridge's."""

from pyspider_like.queues.redis_scripts import PRELUDE

# Each script's first key is one that never exists.
_START = f"{PRELUDE}local was_full = is_full(KEYS[1])\nallow_writes(table.remove(KEYS, 1))"

# KEYS: the served keys. ARGV: ours.
REGISTER = f"""
{_START}
call('SADD', KEYS[1], ARGV[1])
"""

# KEYS: the source, its holders, our hash. ARGV: how long we may be silent, in ms; negative when we shut down.
# Requeues dead bridges' entries, so that the oldest is taken first.
BEAT = f"""
{_START}
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
call('ZADD', KEYS[2], now + ARGV[1], KEYS[3])
for _, dead in ipairs(call('ZRANGEBYSCORE', KEYS[2], '-inf', now)) do
    local tickets = call('HKEYS', dead)
    table.sort(tickets, function(a, b) return tonumber(a) > tonumber(b) end)
    for _, ticket in ipairs(tickets) do call('RPUSH', KEYS[1], call('HGET', dead, ticket)) end
    call('DEL', dead)
    call('ZREM', KEYS[2], dead)
end
"""

# As BEAT, with more ARGV: how many to take, the first one's ticket, and how many bytes of each to return.
TAKE = f"""
{BEAT}
local waiting, taken = call('LRANGE', KEYS[1], 0 - ARGV[2], -1), {{}}
for i = 1, #waiting do
    local entry = waiting[#waiting + 1 - i]
    call('HSET', KEYS[3], ARGV[3] + i - 1, entry)
    taken[i] = string.sub(entry, 1, ARGV[4])
end
-- Last, because a script that fails is not undone.
if #taken > 0 then call('LTRIM', KEYS[1], 0, -1 - #taken) end
return taken
"""

# KEYS: our hash, the served keys, the log, the rejected list.
# ARGV: a reply's lifetime, the length of those two lists, then for each request its ticket, the reply's key
# (empty for none), the reply, and its record (empty for none).
# A request that is no longer in our hash has gone to another bridge, which gives it its one reply.
# Returns 1 if Redis was full.
SETTLE = f"""
{_START}
for i = 3, #ARGV, 4 do
    local key, record = ARGV[i + 1], ARGV[i + 3]
    if call('HEXISTS', KEYS[1], ARGV[i]) == 1 and record ~= '' then
        local refusal
        if key ~= '' then
            local kind = redis.pcall('TYPE', key)
            if kind.err then
                refusal = "which Redis's ACL does not let the bridge use"
            elseif (kind.ok ~= 'none' and kind.ok ~= 'list') or call('SISMEMBER', KEYS[2], key) == 1 then
                refusal = 'which has another use'
            end
        end
        if key ~= '' and not refusal then
            call('RPUSH', key, ARGV[i + 2])
            call('EXPIRE', key, ARGV[1])
        else
            local entry = cjson.decode(record)
            if refusal then entry['error'] = 'Its reply cannot go to ' .. key .. ', ' .. refusal .. '.' end
            record = cjson.encode(entry)
            call('LPUSH', KEYS[4], record)
        end
        call('LPUSH', KEYS[3], record)
    end
    call('HDEL', KEYS[1], ARGV[i])
end
call('LTRIM', KEYS[3], 0, ARGV[2] - 1)
call('LTRIM', KEYS[4], 0, ARGV[2] - 1)
return was_full
"""

# KEYS: each source, and its holders. Returns the position and the type of those that have entries or holders.
FIND_WORK = f"""
{PRELUDE}
local found = {{}}
for i = 1, #KEYS, 2 do
    if call('EXISTS', KEYS[i], KEYS[i + 1]) > 0 then
        table.insert(found, {{(i - 1) / 2, call('TYPE', KEYS[i]).ok}})
    end
end
return found
"""
