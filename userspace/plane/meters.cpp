#include "plane/meters.h"

#include <algorithm>
#include <bit>

#include "plane/keys.h"
#include "tollgate/core/packet.h"

namespace tollgate {
namespace {

// Fine enough for a clock that mints one token a day; coarse enough for terabytes.
constexpr uint64_t kUnitsPerToken = 1 << 22;
constexpr uint64_t kUnitsPerByte = 1 << 10;

// With the clock read once a tick, a refill is late by at most 1/25 of the burst.
constexpr double kLeastTicksPerBurst = 25;

constexpr uint64_t kCostsPerBatch = 64;
constexpr uint64_t kLeastBatchesPerBurst = 64;
constexpr uint64_t kUsualPacket = 1024;

constexpr uint64_t kBurstsOfDebt = 64;
constexpr uint64_t kLargestPacket = 1 << 19;

// Rounded up, so that a token is never later than it is due.
void set_rate(tg_meter& meter, const Rate& rate) {
  using Wide = unsigned __int128;
  const Wide units = Wide{rate.thousandths} * meter.unit;
  const Wide period = Wide{rate.period} * 1000;
  const Wide upper = (units % period) << 32;
  const Wide lower = (upper % period) << 32;
  meter.rate_whole = static_cast<uint64_t>(units / period);
  meter.rate_fraction =
      static_cast<uint64_t>((upper / period << 32) + (lower + period - 1) / period);
}

void set_key_masks(tg_meter& meter, const std::vector<KeyPart>& key) {
  Address ipv4 = 0;
  Address ipv6 = 0;
  for (const KeyPart& part : key) {
    if (part.kind == KeyKind::kIp) {
      ipv4 |= prefix_mask(96 + part.ipv4_bits);
      ipv6 |= prefix_mask(part.ipv6_bits);
    }
  }
  meter.key_masks[0] = to_key(ipv4);
  meter.key_masks[1] = to_key(ipv6);
}

}  // namespace

tg_meter make_meter(const Rule& rule, Nanos tick, const Random& random) {
  const bool counts_bytes = rule.count == Count::kBytes;
  tg_meter meter{};
  std::ranges::generate(meter.salt, random);
  meter.salt[1] |= 1;  // it multiplies an IPv4 key, so it must lose none of its bits
  meter.origin = random();
  meter.revision = random();
  meter.unit = counts_bytes ? kUnitsPerByte : kUnitsPerToken;
  (counts_bytes ? meter.cost_per_byte : meter.fixed_cost) = rule.cost * meter.unit;
  meter.burst = rule.limit.burst * meter.unit;
  const uint64_t usual_cost = meter.fixed_cost + meter.cost_per_byte * kUsualPacket;
  meter.batch = std::bit_floor(std::clamp<uint64_t>(meter.burst / kLeastBatchesPerBurst, TG_GRAIN,
                                                    kCostsPerBatch * usual_cost));
  set_rate(meter, rule.limit.rate);
  set_key_masks(meter, rule.key);
  // A CPU that stalls between reading the clock and the bucket must still see the bucket as ahead.
  const auto stall = static_cast<uint64_t>(units_per_second(meter) * 60);
  meter.horizon = (kBurstsOfDebt * meter.burst + meter.cost_per_byte * kLargestPacket + stall) &
                  -uint64_t{TG_GRAIN};

  const double burst_seconds = static_cast<double>(rule.limit.burst) / rule.limit.rate.per_second();
  meter.fine_clock = burst_seconds < kLeastTicksPerBurst * to_seconds(tick) ? 1 : 0;
  meter.never_quiet = rule.limit.rate.period >= kHour ? 1 : 0;
  meter.sees_packets = rule.counts_packets() ? 1 : 0;
  meter.shadow = rule.mode == Mode::kShadow ? 1 : 0;
  meter.fleet = rule.scope == Scope::kFleet ? 1 : 0;
  static_assert(static_cast<int>(FailurePolicy::kOpen) == TG_FAIL_OPEN &&
                static_cast<int>(FailurePolicy::kClosed) == TG_FAIL_CLOSED);
  meter.on_store_failure = static_cast<uint8_t>(rule.on_store_failure);
  return meter;
}

bool can_succeed(const tg_meter& meter, const tg_meter& previous) {
  return meter.unit == previous.unit;
}

void succeed(tg_meter& meter, const tg_meter& previous, Nanos now) {
  std::ranges::copy(previous.salt, meter.salt);
  meter.horizon = std::max(meter.horizon, previous.horizon);
  meter.origin = previous.origin;
  meter.origin += tg_clock_at(&previous, now) - tg_clock_at(&meter, now);
}

}  // namespace tollgate
