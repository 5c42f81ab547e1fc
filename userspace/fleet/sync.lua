-- Applies one host's reports to the fleet's buckets and grants its leases, atomically.
-- KEYS: the buckets. ARGV[1]: a report for each. ARGV[2]: the settings. ARGV[3]: the channel.
-- Returns an answer for each. sync_call.cpp packs and unpacks the other end.
local REPORT, ANSWER, BUCKET = '<ddddddB', '<dd', '<ddddd'
local pack, unpack_from, max, min = struct.pack, struct.unpack, math.max, math.min

local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local lease_span, longest_wait, announce_every = unpack_from('<ddd', ARGV[2])
local stored = redis.call('MGET', unpack(KEYS))
local reports, offset, answers, hot = ARGV[1], 1, {}, {}

for i, key in ipairs(KEYS) do
  local rate, burst, used, age, want, known_spent, catching_up
  rate, burst, used, age, want, known_spent, catching_up, offset =
    unpack_from(REPORT, reports, offset)

  local spent, heat, announced = max(used, 0), 0, 0
  if stored[i] then
    local at, old_burst
    spent, heat, at, announced, old_burst = unpack_from(BUCKET, stored[i])
    if burst < old_burst then spent = min(spent, burst) end
    local refill = rate * max(now - at, 0)
    -- Use is charged at the earliest that it can have happened, so a late report costs no more.
    spent = max(max(spent - refill, -rate * age) + used, 0)
    heat = max(heat - refill / 2, 0)
  else
    spent = max(spent - rate * age, 0)
  end
  if catching_up == 1 or not stored[i] then spent = max(spent, known_spent) end

  -- A lease is a place in the queue for tokens yet to come. With room to spare none is needed.
  local room, granted = burst - spent, 0
  if want > 0 and room < min(burst, max(2 * want, rate * lease_span)) and
      1 - room <= rate * longest_wait then
    granted = want
  end
  answers[i] = pack(ANSWER, spent, granted)
  spent = spent + granted

  -- Heat drains at half the rate, since the hosts may be keeping quiet about the other half.
  heat = min(heat + max(used + granted, 0), burst)
  if heat >= burst / 2 and (now - announced >= announce_every or now < announced) then
    announced = now
    hot[#hot + 1] = pack('<ds', spent, key)
  end

  local seconds = max(spent, 2 * heat) / rate + announce_every
  redis.call('SET', key, pack(BUCKET, spent, heat, now, announced, burst),
    'PX', string.format('%d', min(seconds, 1e10) * 1000))
end

if #hot > 0 then redis.call('PUBLISH', ARGV[3], table.concat(hot)) end
return table.concat(answers)
