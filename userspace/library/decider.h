// One thread's means of deciding on the shared tables, for the library and the check service.
#pragma once

#include <bit>
#include <optional>

#include "library/keys.h"
#include "plane/commons.h"
#include "tollgate/http/verdict.h"
#include "tollgate/limiter.hpp"

namespace tollgate {

// A charge whose rule has been found.
struct Demand {
  uint32_t meter_id = 0;
  tg_charge charge{};
};

// A decision that the caller may yet retry, so a refusal is not counted until `count_refusal`.
struct Ruling {
  Decision decision;
  Demand demand;  // the one with the longest wait, or else with the least remaining
};

class Decider {
 public:
  explicit Decider(std::shared_ptr<const SharedTables> tables);

  // Call it before each use. `now` is that of CLOCK_MONOTONIC_COARSE.
  void begin(const tg_ruleset& rules, Nanos now) {
    rules_ = &rules;
    host_.now_ns = now;
  }

  [[nodiscard]] Demand demand(uint32_t meter_id, std::string_view key, uint64_t cost) const;
  // The usual case of `spend` with one demand, or else nothing, with nothing changed.
  std::optional<Decision> spend_quickly(uint32_t meter_id, std::string_view key, uint64_t cost);
  Ruling spend(std::span<const Demand> demands);
  Decision peek(const Demand& demand);
  // Under every rule that matches a request whose head has been read.
  Ruling judge(tg_request& request);
  void count_refusal(const Ruling& ruling);

  bool has_lease_for(const Demand& demand);
  [[nodiscard]] Nanos time_until_full(const Demand& demand);

  [[nodiscard]] const SharedTables& tables() const { return *tables_; }

 private:
  [[nodiscard]] const tg_meter& meter_of(const Demand& demand) const {
    return rules_->meters[demand.meter_id];
  }
  [[gnu::always_inline]] tg_view& view_of(const Demand& demand) {
    return *tg_current_view(&host_, &meter_of(demand), demand.meter_id);
  }
  bool take_through(const Demand& demand, int pass);
  Nanos time_to_wait(const Demand& demand);
  Ruling refusal_of(const Demand& demand);
  void note_remaining(const Demand& demand, Ruling& ruling);
  // Moves a rule's counts to the tallies, and rings the controller if the core asked for it.
  void settle(uint32_t meter_id);

  std::shared_ptr<const SharedTables> tables_;
  const tg_ruleset* rules_ = nullptr;
  Owned<tg_view, ::free> views_;  // zeroed by the kernel, page by page as rules are used
  __u64 (*lane_)[TG_COUNTERS];
  tg_host host_;
};

// Units are a power of two.
inline uint64_t tokens_in(const tg_meter& meter, uint64_t units) {
  return units >> std::countr_zero(meter.unit);
}

inline uint64_t units_of(const tg_meter& meter, uint64_t cost) {
  const uint64_t too_many = tokens_in(meter, meter.burst) + 1;
  return cost == 0 ? meter.fixed_cost + meter.cost_per_byte : std::min(cost, too_many) * meter.unit;
}

// These two are in line, so that a call of the library is one function and short enough for the
// processor to begin the next while this one waits for its bucket.
[[gnu::always_inline]] inline Demand Decider::demand(uint32_t meter_id, std::string_view key,
                                                     uint64_t cost) const {
  const tg_meter& meter = rules_->meters[meter_id];
  const tg_key client = key_of(meter, key);
  return {meter_id, {client, tg_tag_of(&meter, meter_id, client), units_of(meter, cost)}};
}

[[gnu::always_inline]] inline std::optional<Decision> Decider::spend_quickly(uint32_t meter_id,
                                                                             std::string_view key,
                                                                             uint64_t cost) {
  const Demand asked = demand(meter_id, key, cost);
  const tg_meter& meter = meter_of(asked);
  const tg_view& view = view_of(asked);
  if (view.quick == 0 || meter.only_watches != 0 || asked.charge.cost > meter.burst) {
    return std::nullopt;
  }
  const uint64_t tag = asked.charge.tag;
  tg_slot* slot = tg_find(&host_, tag);
  const tg_outcome outcome =
      slot != nullptr ? tg_try(&host_, &meter, &view, slot, tag, asked.charge.cost, 0, TG_QUICKLY)
                      : TG_RETRY;
  if (outcome != TG_ALLOW && outcome != TG_REFUSE) {
    return std::nullopt;
  }
  Decision decision{
      .allowed = outcome == TG_ALLOW,
      .remaining = tokens_in(
          meter, tg_room_after(&meter, tg_spent(tg_bucket_in(slot, &meter, &view, tag))))};
  if (!decision.allowed) {
    decision.retry_after = to_duration(time_to_wait(asked));
  }
  __sync_fetch_and_add(&lane_[meter_id][decision.allowed ? TG_COUNT_ALLOWED : TG_COUNT_LIMITED], 1);
  if (host_.wake_wanted) {
    settle(meter_id);
  }
  return decision;
}

inline Nanos coarse_now() { return read_clock(CLOCK_MONOTONIC_COARSE); }

}  // namespace tollgate
