"""The steps that must be atomic in Redis. ARGV[1] is always the key prefix."""

GROUP = "workers"

# Return a worker's unacknowledged messages to the end of their queue, where a blocked reader sees them.
_REQUEUE = f"""
local function requeue(stream, worker, died)
    for _, held in ipairs(redis.call('XPENDING', stream, '{GROUP}', '-', '+', 1000000, worker)) do
        local entry = redis.call('XRANGE', stream, held[1], held[1])[1]
        if entry then
            local fields = entry[2]
            if fields[5] == 'deaths' then fields[6] = (tonumber(fields[6]) or 0) + died end
            redis.call('XADD', stream, '*', unpack(fields))
            redis.call('XDEL', stream, held[1])
        end
    end
    redis.call('XGROUP', 'DELCONSUMER', stream, '{GROUP}', worker)
end
"""

# ARGV: prefix, then queue, id, items and size for each message.
# A message that was requeued has a new id, so its first holder's late acknowledgement does nothing.
ACK = f"""
for i = 2, #ARGV, 4 do
    local stream = ARGV[1] .. ARGV[i]
    if redis.call('XACK', stream, '{GROUP}', ARGV[i + 1]) == 1 then
        redis.call('XDEL', stream, ARGV[i + 1])
        redis.call('HINCRBY', stream .. ':depth', 'items', 0 - ARGV[i + 2])
        redis.call('HINCRBY', stream .. ':depth', 'size', 0 - ARGV[i + 3])
        if redis.call('XLEN', stream) == 0 then redis.call('DEL', stream .. ':depth') end
        if redis.call('EXISTS', stream .. ':room') == 0 then redis.call('LPUSH', stream .. ':room', 1) end
    end
end
"""

# ARGV: prefix, worker, 1 if it died or else 0, then the queues.
LEAVE = f"""
{_REQUEUE}
redis.call('DEL', ARGV[1] .. 'member:' .. ARGV[2])
redis.call('SREM', ARGV[1] .. 'members', ARGV[2])
for i = 4, #ARGV do requeue(ARGV[1] .. ARGV[i], ARGV[2], tonumber(ARGV[3])) end
"""

# ARGV: prefix, then the queues. Returns the marker, the depths, the live workers and the rejected count.
SNAPSHOT = f"""
{_REQUEUE}
local prefix, depths, workers = ARGV[1], {{}}, {{}}
for i = 2, #ARGV do
    local stream = prefix .. ARGV[i]
    for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, '{GROUP}')) do
        if redis.call('EXISTS', prefix .. 'member:' .. consumer[2]) == 0 then
            requeue(stream, consumer[2], 1)
        end
    end
    table.insert(depths, redis.call('HMGET', stream .. ':depth', 'items', 'size'))
end
for _, name in ipairs(redis.call('SMEMBERS', prefix .. 'members')) do
    local info = redis.call('GET', prefix .. 'member:' .. name)
    if info then table.insert(workers, info) else redis.call('SREM', prefix .. 'members', name) end
end
return {{redis.call('GET', prefix .. 'marker'), depths, workers, redis.call('GET', prefix .. 'rejected:count')}}
"""
