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

  void apply_to(tg_meter& meter, std::string_view name) const {
    TG_STORE(meter.only_watches, meter.shadow != 0 || covers(name) ? 1 : 0);
  }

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

// Also works out what follows from them, so it must be applied to every new rule set.
void apply_pauses(const Pauses& pauses, tg_ruleset& rules);

}  // namespace tollgate
