-- Notes that a host is alive and counts those that are. It writes, so a server that is full or
-- read-only fails it just as it would fail a sync.
-- KEYS[1]: the hosts, by when each was last heard. ARGV[1]: this host.
local FORGET_AFTER_SECONDS = 5
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - FORGET_AFTER_SECONDS)
redis.call('EXPIRE', KEYS[1], 2 * FORGET_AFTER_SECONDS)
return {redis.call('ZCARD', KEYS[1]), time[1] + 0, time[2] + 0}
