// The responses that tollgate gives in the server's place.
#pragma once

#include <span>

#include "rules/rule.h"
#include "tollgate/core/ruleset.h"

namespace tollgate {

// Throws an Error if a rule's message leaves its reply too long for one segment.
void compile_replies(const RuleFile& file, std::span<const uint16_t> meter_ids, tg_ruleset& out);

}  // namespace tollgate
