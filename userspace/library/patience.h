// When a refused request that is willing to wait should be tried again.
#pragma once

#include "library/decider.h"

namespace tollgate {

class Patience {
 public:
  // Nothing if it has been allowed, or cannot be in the time that is `left`.
  static std::optional<Nanos> pause_before_retry(const Ruling& ruling, Nanos left) {
    const Decision& decision = ruling.decision;
    const auto wait = static_cast<Nanos>(decision.retry_after.count());
    if (decision.reason == Reason::kAwaitingLease && left > 0) {
      return std::min(left, kShortestPause);
    }
    if (decision.allowed || decision.reason != Reason::kLimit || wait > left) {
      return std::nullopt;
    }
    return std::max(wait, kShortestPause);
  }

  // Each try under a strict rule asks Redis for one more token, so it is repeated only once the
  // token has come or the last answer is surely in.
  bool is_worth_trying(Decider& decider, const Ruling& last) {
    if (last.decision.reason == Reason::kAwaitingLease && coarse_now() < ask_again_at_ &&
        !decider.has_lease_for(last.demand)) {
      return false;
    }
    ask_again_at_ = coarse_now() + kAskEvery;
    return true;
  }

 private:
  static constexpr Nanos kShortestPause = kMillisecond;
  static constexpr Nanos kAskEvery = 250 * kMillisecond;

  Nanos ask_again_at_ = 0;
};

}  // namespace tollgate
