#pragma once

#include <algorithm>

#include "base/time.h"

namespace tollgate {

// Spaces a host's rounds with Redis. A quiet host reports at once, and keeps that up for long
// enough to see a flood begin. A busy one slows down, so that its reports share the cost of a call.
class Pacer {
 public:
  // Notes a round that starts now, and returns the earliest start of the next.
  Nanos start_round(Nanos now) {
    rested_at_ = std::max(rested_at_, now) + kSustainedGap;
    return std::max(now + kShortestGap,
                    rested_at_ - std::min(rested_at_, kQuickRounds * kSustainedGap));
  }

 private:
  static constexpr Nanos kShortestGap = kMillisecond;
  static constexpr Nanos kSustainedGap = 12 * kMillisecond;
  static constexpr Nanos kQuickRounds = 25;

  Nanos rested_at_ = 0;
};

}  // namespace tollgate
