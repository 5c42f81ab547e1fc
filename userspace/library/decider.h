// One thread's means of deciding on the shared tables, for the library and the check service.
#pragma once

#include <optional>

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
  tg_view& view_of(const Demand& demand) {
    return *tg_current_view(&host_, &meter_of(demand), demand.meter_id);
  }
  bool take_through(const Demand& demand, int pass);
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

inline Nanos coarse_now() { return read_clock(CLOCK_MONOTONIC_COARSE); }

}  // namespace tollgate
