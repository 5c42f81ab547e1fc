#include "rules/network.h"

#include <arpa/inet.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "rules/quantity.h"

namespace tollgate {

Network parse_network(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string host(trim(text.substr(0, slash)));
  const bool written_as_ipv6 = host.find(':') != std::string::npos;
  const unsigned width = written_as_ipv6 ? 128 : 32;
  std::array<uint8_t, 16> bytes{};
  if (host.find('\0') != std::string::npos ||
      ::inet_pton(written_as_ipv6 ? AF_INET6 : AF_INET, host.c_str(), bytes.data()) != 1) {
    throw Error("{} is not an address or network; write it like 192.0.2.0/24 or 2001:db8::/32",
                quote(text));
  }
  Network network;
  for (size_t i = 0; i < width / 8; ++i) {
    network.first = network.first << 8 | bytes.at(i);
  }
  network.first |= written_as_ipv6 ? 0 : kFirstIpv4;
  if (slash != std::string_view::npos) {
    network.bits = 128 - width + parse_number(text.substr(slash + 1), "prefix length", 0, width);
  }
  if (const Network whole{network.first & prefix_mask(network.bits), network.bits};
      whole != network) {
    throw Error("{} has bits set past its prefix; write {} for the network or {} for the address",
                quote(text), to_string(whole), host);
  }
  return network;
}

std::string to_string(const Network& network) {
  const bool ipv4 = is_ipv4(network.first);
  const unsigned width = ipv4 ? 32 : 128;
  std::array<uint8_t, 16> bytes{};
  for (size_t i = 0; i < width / 8; ++i) {
    bytes.at(i) = static_cast<uint8_t>(network.first >> (width - 8 - 8 * i));
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(ipv4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  return network.bits == 128 ? text.data()
                             : fmt::format("{}/{}", text.data(), network.bits + width - 128);
}

}  // namespace tollgate
