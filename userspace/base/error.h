#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace tollgate {

// An error whose text is meant for the user.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

inline std::string describe_errno(int code) { return std::generic_category().message(code); }

// For calls that return a negative number and set errno, as the system's and libbpf's do.
template <typename Result, typename... Args>
Result check(Result result, fmt::format_string<Args...> action, Args&&... args) {
  if (result < 0) {
    const int code = errno;
    throw Error("cannot {}: {}", fmt::format(action, std::forward<Args>(args)...),
                describe_errno(code));
  }
  return result;
}

}  // namespace tollgate
