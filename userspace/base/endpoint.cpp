#include "base/endpoint.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace tollgate {

Endpoint parse_endpoint(std::string_view text, uint16_t default_port) {
  const size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  std::string_view host = text.substr(0, colon);
  uint16_t port = default_port;
  if (colon != std::string_view::npos &&
      std::from_chars(text.begin() + colon + 1, text.end(), port) !=
          std::from_chars_result{text.end(), std::errc()}) {
    port = 0;
  }
  if (port == 0) {
    throw Error("{} is not HOST:PORT with a port from 1 to 65535", quote(text));
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  return {std::string(host), port};
}

std::string to_string(const Endpoint& endpoint) {
  if (endpoint.is_unix()) {
    return endpoint.host;
  }
  return endpoint.host.find(':') == std::string::npos
             ? fmt::format("{}:{}", endpoint.host, endpoint.port)
             : fmt::format("[{}]:{}", endpoint.host, endpoint.port);
}

}  // namespace tollgate
