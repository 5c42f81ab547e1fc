#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tollgate {

struct Protocol {
  std::string_view name;
  uint8_t number;
};

constexpr std::array kProtocols = {
    Protocol{"tcp", IPPROTO_TCP},       Protocol{"udp", IPPROTO_UDP},
    Protocol{"sctp", IPPROTO_SCTP},     Protocol{"icmpv4", IPPROTO_ICMP},
    Protocol{"icmpv6", IPPROTO_ICMPV6}, Protocol{"gre", IPPROTO_GRE},
    Protocol{"esp", IPPROTO_ESP},       Protocol{"ah", IPPROTO_AH},
    Protocol{"igmp", IPPROTO_IGMP},     Protocol{"ipip", IPPROTO_IPIP}};

constexpr bool has_ports(uint8_t protocol) {
  return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}

}  // namespace tollgate
