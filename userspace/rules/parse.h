#pragma once

#include <string>

#include "rules/rule.h"

namespace tollgate {

constexpr size_t kMaxRules = 1000;
constexpr size_t kMaxRuleFileBytes = 4'000'000;

// Throws an Error that names `origin`, the line, the cause and the likely fix.
RuleFile parse_rules(const std::string& text, const std::string& origin);

}  // namespace tollgate
