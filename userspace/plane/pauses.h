#pragma once

#include <set>
#include <string>

#include "tollgate/core/ruleset.h"

namespace tollgate {

// Which rules are turned to shadow for now.
struct Pauses {
  bool all = false;
  std::set<std::string, std::less<>> rules;  // the paused ones or, under `all`, the exceptions

  [[nodiscard]] bool covers(std::string_view rule) const { return all != rules.contains(rule); }

  // An empty name stands for every rule, those added later included.
  void set(const std::string& rule, bool paused) {
    if (rule.empty()) {
      *this = {paused, {}};
    } else if (paused == all) {
      rules.erase(rule);
    } else {
      rules.insert(rule);
    }
  }
};

inline void apply_pauses(const Pauses& pauses, tg_ruleset& rules) {
  bool enforcing = false;
  for (size_t id = 1; id < TG_MAX_METERS; ++id) {
    tg_meter& meter = rules.meters[id];
    const bool only_watches = meter.shadow != 0 || pauses.covers(rules.names[id]);
    TG_STORE(meter.only_watches, only_watches ? 1 : 0);
    enforcing = enforcing || (meter.sees_packets != 0 && !only_watches);
  }
  TG_STORE(rules.enforcing, enforcing ? 1 : 0);
}

}  // namespace tollgate
