#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tollgate {

std::string lower(std::string_view text);
std::string_view trim(std::string_view text);
// Trims each part and leaves out the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// Users' text for a message: quoted, shortened, and with nothing that a terminal would act on.
std::string quote(std::string_view text);

// "did you mean …?" if one of the choices is close, and otherwise all of them.
std::string suggest(std::string_view typed, std::span<const std::string_view> choices);

}  // namespace tollgate
