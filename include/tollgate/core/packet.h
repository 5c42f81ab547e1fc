// What rules can see of a packet.
#pragma once

#include "tollgate/core/meter.h"

// A selector is protocol and destination port in one index. Protocols without ports, and fragments
// whose ports are unknown, are selected by protocol number.
enum {
  TG_PORTS = 65536,
  TG_SELECT_TCP = 0,
  TG_SELECT_TCP_SYN = TG_PORTS,
  TG_SELECT_UDP = 2 * TG_PORTS,
  TG_SELECT_SCTP = 3 * TG_PORTS,
  TG_SELECT_PROTOCOL = 4 * TG_PORTS,
  TG_SELECTORS = TG_SELECT_PROTOCOL + 256,
};

// Each trait takes some rules out of play.
enum {
  TG_OWN_FLOW = 1,   // a reply to this host: `port: any` spares it
  TG_FOLLOW_UP = 2,  // a later fragment of a datagram that passed: only its bytes count
  TG_TRAIT_COMBINATIONS = 4,
};

#define TG_IPV4_MAPPED 0xffff00000000ULL

struct tg_packet {
  struct tg_key source;  // IPv4 is mapped into IPv6
  struct tg_key destination;
  __u32 length;  // of the IP packet
  __u32 selector;
  __u16 source_port;
  __u8 is_ipv6;
  __u8 traits;
};
