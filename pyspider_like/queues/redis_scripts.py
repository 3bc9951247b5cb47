"""The steps that must be atomic in Redis. ARGV[1] is always the key prefix."""

GROUP = "workers"

# What every script starts with, the bridge's too.
# `call` adds the command to an error, since Redis does not say which one an ACL has refused to a script.
# At `maxmemory` Redis refuses a script's first write if that needs memory, and none after it. Work that waits in
# Redis frees its memory only by being done, so `allow_writes` makes a first write that needs none.
PRELUDE = """
local function call(command, ...)
    local reply = redis.pcall(command, ...)
    if type(reply) == 'table' and reply.err then
        error(reply.err .. ' (' .. command .. ' ' .. tostring((...) or '') .. ')', 0)
    end
    return reply
end
local function allow_writes(unused_key) call('DEL', unused_key) end
local function is_full(unused_key)
    local reply = redis.pcall('LPUSHX', unused_key, '')
    return type(reply) == 'table' and string.find(reply.err, 'OOM') ~= nil
end
"""
_START = f"{PRELUDE}allow_writes(ARGV[1] .. 'unused')"

# ARGV: prefix, worker, its description, and how long it may be silent, in ms.
HEARTBEAT = f"""
{_START}
call('SET', ARGV[1] .. 'member:' .. ARGV[2], ARGV[3], 'PX', ARGV[4])
call('SADD', ARGV[1] .. 'members', ARGV[2])
"""

# As HEARTBEAT, with more ARGV: a marker in case there is none, then the queues.
JOIN = f"""
{HEARTBEAT}
call('SET', ARGV[1] .. 'marker', ARGV[5], 'NX')
for i = 6, #ARGV do
    local stream = ARGV[1] .. ARGV[i]
    if call('EXISTS', stream) == 0 or #call('XINFO', 'GROUPS', stream) == 0 then
        call('XGROUP', 'CREATE', stream, '{GROUP}', 0, 'MKSTREAM')
    end
end
"""

# ARGV: prefix, queue, body, items, deaths, and 1 if the message may wait. Returns 1 if it was added.
# While Redis is full, such a message waits until its queue is empty, so that we pass the limit by little.
PUT_WHEN_FULL = f"""
{PRELUDE}
local stream, unused = ARGV[1] .. ARGV[2], ARGV[1] .. 'unused'
if ARGV[6] == '1' and call('XLEN', stream) > 0 and is_full(unused) then return 0 end
allow_writes(unused)
call('HINCRBY', stream .. ':depth', 'items', ARGV[4])
call('HINCRBY', stream .. ':depth', 'size', #ARGV[3])
call('XADD', stream, '*', 'body', ARGV[3], 'items', ARGV[4], 'deaths', ARGV[5])
return 1
"""

# ARGV: prefix, a message's lifetime, then the worker and the body of each.
TELL = f"""
{_START}
for i = 3, #ARGV, 2 do
    local inbox = ARGV[1] .. 'letters:' .. ARGV[i]
    call('RPUSH', inbox, ARGV[i + 1])
    call('EXPIRE', inbox, ARGV[2])
end
"""

# ARGV: prefix, the message, and how many to keep.
SET_ASIDE = f"""
{_START}
call('LPUSH', ARGV[1] .. 'rejected', ARGV[2])
call('LTRIM', ARGV[1] .. 'rejected', 0, ARGV[3] - 1)
call('INCR', ARGV[1] .. 'rejected:count')
"""

# Return a worker's unacknowledged messages to the end of their queue, where a blocked reader sees them.
_REQUEUE = f"""
{_START}
local function requeue(stream, worker, died)
    for _, held in ipairs(call('XPENDING', stream, '{GROUP}', '-', '+', 1000000, worker)) do
        local entry = call('XRANGE', stream, held[1], held[1])[1]
        if entry then
            local fields = entry[2]
            if fields[5] == 'deaths' then fields[6] = (tonumber(fields[6]) or 0) + died end
            call('XADD', stream, '*', unpack(fields))
            call('XDEL', stream, held[1])
        end
    end
    call('XGROUP', 'DELCONSUMER', stream, '{GROUP}', worker)
end
"""

# ARGV: prefix, then queue, id, items and size for each message.
# A message that was requeued has a new id, so its first holder's late acknowledgement does nothing.
ACK = f"""
{PRELUDE}
for i = 2, #ARGV, 4 do
    local stream = ARGV[1] .. ARGV[i]
    if call('XACK', stream, '{GROUP}', ARGV[i + 1]) == 1 then
        call('XDEL', stream, ARGV[i + 1])
        call('HINCRBY', stream .. ':depth', 'items', 0 - ARGV[i + 2])
        call('HINCRBY', stream .. ':depth', 'size', 0 - ARGV[i + 3])
        if call('XLEN', stream) == 0 then call('DEL', stream .. ':depth') end
        if call('EXISTS', stream .. ':room') == 0 then call('LPUSH', stream .. ':room', 1) end
    end
end
"""

# ARGV: prefix, worker, 1 if it died or else 0, then the queues.
LEAVE = f"""
{_REQUEUE}
call('DEL', ARGV[1] .. 'member:' .. ARGV[2])
call('SREM', ARGV[1] .. 'members', ARGV[2])
for i = 4, #ARGV do requeue(ARGV[1] .. ARGV[i], ARGV[2], tonumber(ARGV[3])) end
"""

# ARGV: prefix, how long a worker may be silent, in ms, then the queues.
# Returns the marker, the depths, the live workers and the rejected count.
# Redis expires keys by the time of day, so a clock that is set back would keep a dead worker listed for as long.
SNAPSHOT = f"""
{_REQUEUE}
local prefix, depths, workers = ARGV[1], {{}}, {{}}
for i = 3, #ARGV do
    local stream = prefix .. ARGV[i]
    for _, consumer in ipairs(call('XINFO', 'CONSUMERS', stream, '{GROUP}')) do
        if call('EXISTS', prefix .. 'member:' .. consumer[2]) == 0 then
            requeue(stream, consumer[2], 1)
        end
    end
    table.insert(depths, call('HMGET', stream .. ':depth', 'items', 'size'))
end
for _, name in ipairs(call('SMEMBERS', prefix .. 'members')) do
    local member = prefix .. 'member:' .. name
    if call('PTTL', member) > tonumber(ARGV[2]) then call('PEXPIRE', member, ARGV[2]) end
    local info = call('GET', member)
    if info then table.insert(workers, info) else call('SREM', prefix .. 'members', name) end
end
return {{call('GET', prefix .. 'marker'), depths, workers, call('GET', prefix .. 'rejected:count')}}
"""
