// Compiles the matches of a rules file into the tables that tollgate/core/match.h reads.
#pragma once

#include <span>

#include "rules/rule.h"
#include "tollgate/core/ruleset.h"

namespace tollgate {

// `meter_ids` has one entry for each rule of the file. `out` must be zeroed, but for its
// meters and its salt.
// Throws an Error if the rules are too many or too varied for the tables.
void compile_matches(const RuleFile& file, std::span<const uint16_t> meter_ids, tg_ruleset& out);

}  // namespace tollgate
