// The admin API's answers, laid out for people.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace tollgate {

std::string format_rules(const nlohmann::json& listing);
std::string format_status(const nlohmann::json& status);

}  // namespace tollgate
