// Reads the ordinary packet where it lies: whole TCP or UDP in one buffer, behind at most two tags,
// with no options or extension headers. Anything else is left to parse.h.
#pragma once

#include <linux/bpf.h>

#include "headers.h"

struct ordinary {
  const __u8* network;  // at least an IPv4 header's length of it is there
  const __u8* end;
  __u64 present;  // how many bytes of the frame start there
  __be16 type;
};

TG_INLINE bool skip_tag(struct ordinary* frame) {
  if (TG_LIKELY(!is_tag(frame->type))) {
    return false;
  }
  frame->network += TAG_BYTES;
  frame->type = ((const __be16*)frame->network)[-1];
  return true;
}

TG_INLINE bool find_network_header(const __u8* data, const __u8* end, struct ordinary* frame) {
  frame->network = data + ETH_HLEN;
  frame->end = end;
  if (TG_UNLIKELY(frame->network + 2UL * TAG_BYTES + sizeof(struct iphdr) > frame->end)) {
    return false;
  }
  frame->type = ((const __be16*)frame->network)[-1];
  if (TG_UNLIKELY(frame->type != bpf_htons(ETH_P_IP)) && skip_tag(frame)) {
    skip_tag(frame);
  }
  frame->present = end - frame->network;
  return true;
}

TG_INLINE bool read_transport(struct ordinary frame, __u32 offset, __u8 protocol,
                              struct tg_packet* packet) {
  const __u8* transport = frame.network + offset;
  if (TG_UNLIKELY(packet->length <= offset || packet->length > frame.present)) {
    return false;
  }
  if (protocol == IPPROTO_UDP && transport + 2 * sizeof(__be16) <= frame.end) {
    take_ports((const __be16*)transport, TG_SELECT_UDP, packet);
    return true;
  }
  if (TG_LIKELY(protocol == IPPROTO_TCP && transport + TCP_FLAGS_OFFSET + 1 <= frame.end)) {
    take_ports((const __be16*)transport, tcp_table(transport[TCP_FLAGS_OFFSET]), packet);
    return true;
  }
  return false;
}

TG_INLINE bool read_ordinary_ipv4(struct ordinary frame, struct tg_packet* packet) {
  enum { PLAIN_HEADER = 0x45 };
  const struct iphdr* ip = (const struct iphdr*)frame.network;
  if (TG_UNLIKELY(frame.network[0] != PLAIN_HEADER ||
                  ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))) {
    return false;
  }
  take_ipv4_addresses(ip, packet);
  packet->length = bpf_ntohs(ip->tot_len);
  return read_transport(frame, sizeof(*ip), ip->protocol, packet);
}

TG_INLINE bool read_ordinary_ipv6(struct ordinary frame, struct tg_packet* packet) {
  const struct ipv6hdr* ip = (const struct ipv6hdr*)frame.network;
  if (TG_UNLIKELY(frame.network + sizeof(*ip) > frame.end)) {
    return false;
  }
  take_ipv6_addresses(ip, packet);
  packet->length = bpf_ntohs(ip->payload_len) + sizeof(*ip);
  return read_transport(frame, sizeof(*ip), ip->nexthdr, packet);
}

TG_INLINE bool read_ordinary_ip(struct ordinary frame, struct tg_packet* packet) {
  return frame.type == bpf_htons(ETH_P_IP)
             ? read_ordinary_ipv4(frame, packet)
             : frame.type == bpf_htons(ETH_P_IPV6) && read_ordinary_ipv6(frame, packet);
}

TG_INLINE bool find_received_header(const struct xdp_md* context, struct ordinary* frame) {
  return find_network_header((__u8*)(long)context->data, (__u8*)(long)context->data_end, frame);
}
