// What header fields mean, for both ways of reading them.
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>

#include "tollgate/core/packet.h"

enum {
  TAG_BYTES = 4,
  IPV4_MORE_FRAGMENTS = 0x2000,
  IPV4_FRAGMENT_OFFSET = 0x1fff,
  TCP_FLAGS_OFFSET = 13,
  TCP_SYN = 0x02,
  TCP_ACK = 0x10,
};

TG_INLINE bool is_tag(__be16 type) {
  return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

TG_INLINE void take_ipv4_addresses(const struct iphdr* ip, struct tg_packet* packet) {
  packet->source = (struct tg_key){0, TG_IPV4_MAPPED | bpf_ntohl(ip->saddr)};
  packet->destination = (struct tg_key){0, TG_IPV4_MAPPED | bpf_ntohl(ip->daddr)};
  packet->is_ipv6 = 0;
}

TG_INLINE struct tg_key ipv6_key(const struct in6_addr* address) {
  const __u64* halves = (const __u64*)address;
  return (struct tg_key){bpf_be64_to_cpu(halves[0]), bpf_be64_to_cpu(halves[1])};
}

TG_INLINE void take_ipv6_addresses(const struct ipv6hdr* ip, struct tg_packet* packet) {
  packet->source = ipv6_key(&ip->saddr);
  packet->destination = ipv6_key(&ip->daddr);
  packet->is_ipv6 = 1;
}

TG_INLINE __u32 tcp_table(__u8 flags) {
  return (flags & (TCP_SYN | TCP_ACK)) == TCP_SYN ? TG_SELECT_TCP_SYN : TG_SELECT_TCP;
}

TG_INLINE void take_ports(const __be16* ports, __u32 table, struct tg_packet* packet) {
  packet->source_port = bpf_ntohs(ports[0]);
  packet->selector = table + bpf_ntohs(ports[1]);
}
