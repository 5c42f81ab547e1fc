#pragma once

#include <nlohmann/json_fwd.hpp>

#include "rules/rule.h"

namespace tollgate {

// A rule with its defaults filled in, in the fields and spelling of a rules file.
nlohmann::json describe(const Rule& rule);

}  // namespace tollgate
