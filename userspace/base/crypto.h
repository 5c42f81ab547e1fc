#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tollgate {

std::array<uint8_t, 32> sha256(std::string_view data);
std::string to_hex(std::span<const uint8_t> bytes);
// Enough hex digits of SHA-256 to tell things apart.
std::string short_digest(std::string_view data);
uint64_t secret_random();

}  // namespace tollgate
