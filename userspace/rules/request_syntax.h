// The parts of a rule that only requests have.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tollgate {

constexpr std::string_view kRetryAfterPlaceholder = "{retry_after}";

// Unescaped and in lower case, as the data plane compares them.
std::vector<std::string> segments_of(std::string_view path);

// Each checks its text, and returns it as it is kept.
std::string parse_path(const std::string& text);
std::string parse_host(const std::string& text);
std::string parse_message(const std::string& text);

}  // namespace tollgate
