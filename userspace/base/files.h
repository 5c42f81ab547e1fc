#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tollgate {

std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// A crash leaves the old file or the new one. Only the owner can read it.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tollgate
