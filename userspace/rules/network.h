#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tollgate {

// An IPv6 address, or an IPv4 one mapped into that space.
using Address = unsigned __int128;

constexpr Address kFirstIpv4 = Address{0xffff} << 32;
constexpr Address kLastIpv4 = kFirstIpv4 + 0xffffffff;

constexpr Address prefix_mask(unsigned bits) { return bits == 0 ? 0 : ~Address{0} << (128 - bits); }
constexpr bool is_ipv4(Address address) { return address >= kFirstIpv4 && address <= kLastIpv4; }

struct Network {
  Address first = 0;
  unsigned bits = 128;  // of the 128, also for IPv4

  [[nodiscard]] Address last() const { return first | ~prefix_mask(bits); }
  bool operator==(const Network&) const = default;
};

// "192.0.2.1", "192.0.2.0/24" or "2001:db8::/32".
Network parse_network(std::string_view text);
std::string to_string(const Network& network);

}  // namespace tollgate
