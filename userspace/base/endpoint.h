#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace tollgate {

struct Endpoint {
  std::string host;  // a name, an address, or the path of a Unix socket
  uint16_t port = 0;

  [[nodiscard]] bool is_unix() const { return host.starts_with('/'); }
  auto operator<=>(const Endpoint&) const = default;
};

// "host:port", "[::1]:port" or ":port". The port may be left out if there is a default.
Endpoint parse_endpoint(std::string_view text, uint16_t default_port = 0);
std::string to_string(const Endpoint& endpoint);

}  // namespace tollgate
