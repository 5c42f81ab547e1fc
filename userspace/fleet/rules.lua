-- Stores the fleet's rules, unless the version there is higher than the caller has seen.
-- KEYS[1]: the rules. ARGV: that version, then the new version, digest and text, the seconds to
-- keep them, and the channel. Returns 1 if they were stored.
local stored = redis.call('HGET', KEYS[1], 'version')
if stored and tonumber(stored) > tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'version', ARGV[2], 'digest', ARGV[3], 'text', ARGV[4])
redis.call('EXPIRE', KEYS[1], ARGV[5])
redis.call('PUBLISH', ARGV[6], ARGV[2])
return 1
