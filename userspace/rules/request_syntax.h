// The parts of a rule that only requests have.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rules/node.h"
#include "rules/rule.h"

namespace tollgate {

// Fills in each {retry_after}.
std::string with_retry_after(std::string_view message, std::string_view seconds);

// Unescaped and in lower case, as the data plane compares them.
std::vector<std::string> segments_of(std::string_view path);

// Each checks its text, and returns it as it is kept.
std::string parse_path(const std::string& text);
std::string parse_host(const std::string& text);

// One text, or a map from languages to texts.
std::vector<Message> read_messages(const Node& node);

}  // namespace tollgate
