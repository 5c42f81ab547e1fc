// From any frame to what rules can see, going wherever the kernel's stack would. It copies each
// header, since some drivers leave none of them in the first buffer.
#pragma once

#include "frame.h"
#include "headers.h"

enum parse_result {
  PARSED,
  NOT_LIMITED,  // not IP, vital to the link, or so broken that the stack drops it
  UNREADABLE,   // the stack might deliver it, but its port cannot be found
};

enum fragment_kind { WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT };

struct parsed {
  struct tg_packet packet;
  __u32 fragment_id;
  __u32 ip_at;
  __u32 offset;  // of the next header
  __u32 end;     // of the IP packet, which padding may follow
  __u8 protocol;
  __u8 fragment;
  __u8 hop_limit;
};

enum {
  MAX_TAGS = 8,
  MAX_EXTENSIONS = 1200,  // as many as fit a jumbo frame
  MAX_EXTENSIONS_SENT = 3,
  IPV6_MORE_FRAGMENTS = 1,
  IPV6_FRAGMENT_OFFSET = 0xfff8,
};

// A length is believed only if the frame bears it out, or small packets could drain a byte limit.
// An aggregate over 64 KB (BIG TCP) says 0.
TG_INLINE bool take_length(struct frame frame, struct parsed* out, __u32 length) {
  const __u32 present = frame_length(frame) - out->offset;
  out->packet.length = length ? length : present;
  out->end = out->offset + out->packet.length;
  return length <= present;
}

TG_INLINE enum parse_result parse_ipv4(struct frame frame, struct parsed* out) {
  struct iphdr ip;
  if (!frame_copy(frame, out->offset, &ip, sizeof(ip)) || ip.ihl < 5 ||
      !take_length(frame, out, bpf_ntohs(ip.tot_len))) {
    return NOT_LIMITED;
  }
  take_ipv4_addresses(&ip, &out->packet);
  out->protocol = ip.protocol;
  out->offset += ip.ihl * 4;
  const __u32 fragment = bpf_ntohs(ip.frag_off) & (IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET);
  if (fragment) {
    out->fragment = fragment & IPV4_FRAGMENT_OFFSET ? LATER_FRAGMENT : FIRST_FRAGMENT;
    out->fragment_id = (__u32)ip.protocol << 16 | ip.id;
  }
  // The stack cuts a first fragment to a multiple of 8 bytes, and takes the rest from the next.
  if (out->fragment == FIRST_FRAGMENT && out->end > out->offset) {
    out->end -= (out->end - out->offset) % 8;
  }
  return PARSED;
}

TG_INLINE bool is_extension(__u8 protocol) {
  return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
         protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

// Steps over one IPv6 extension header. False if there is none that can be read.
TG_INLINE bool skip_extension(struct frame frame, struct parsed* out) {
  struct {
    __u8 next;
    __u8 length;
    __be16 fragment;
    __u32 fragment_id;
  } header;
  if (out->fragment == LATER_FRAGMENT || !is_extension(out->protocol) ||
      out->offset + sizeof(header) > out->end ||
      !frame_copy(frame, out->offset, &header, sizeof(header))) {
    return false;
  }
  const bool is_fragment = out->protocol == IPPROTO_FRAGMENT;
  const __u32 fragment = bpf_ntohs(header.fragment) & (IPV6_MORE_FRAGMENTS | IPV6_FRAGMENT_OFFSET);
  if (is_fragment && fragment) {
    out->fragment = fragment & IPV6_FRAGMENT_OFFSET ? LATER_FRAGMENT : FIRST_FRAGMENT;
    out->fragment_id = header.fragment_id;
  }
  out->offset += is_fragment ? sizeof(header) : (header.length + 1UL) * 8;
  out->protocol = header.next;
  return true;
}

TG_FUNCTION int skip_received_extension(struct xdp_md* context, struct parsed* out) {
  return out && skip_extension((struct frame){true, context}, out);
}

TG_INLINE enum parse_result parse_ipv6(struct frame frame, struct parsed* out) {
  struct ipv6hdr ip __attribute__((aligned(8)));
  if (!frame_copy(frame, out->offset, &ip, sizeof(ip)) ||
      !take_length(frame, out, ip.payload_len ? bpf_ntohs(ip.payload_len) + sizeof(ip) : 0)) {
    return NOT_LIMITED;
  }
  take_ipv6_addresses(&ip, &out->packet);
  out->protocol = ip.nexthdr;
  out->hop_limit = ip.hop_limit;
  out->offset += sizeof(ip);
  TG_NO_UNROLL
  for (int count = 0; count < (frame.received ? MAX_EXTENSIONS : MAX_EXTENSIONS_SENT); count++) {
    if (!(frame.received ? skip_received_extension(frame.context, out)
                         : skip_extension(frame, out))) {
      break;
    }
  }
  return out->fragment != LATER_FRAGMENT && is_extension(out->protocol) ? UNREADABLE : PARSED;
}

// Neighbour discovery, multicast membership and path MTU discovery: without them the host is lost.
TG_INLINE bool is_vital_icmp(const struct parsed* out, __u8 type, __u8 code) {
  enum { UNREACHABLE = 3, FRAGMENTATION_NEEDED = 4 };
  enum { TOO_BIG = 2, MLD_QUERY = 130, MLD_DONE = 132, ND_FIRST = 133, ND_LAST = 137, MLD2 = 143 };
  if (out->protocol == IPPROTO_ICMP) {
    return type == UNREACHABLE && code == FRAGMENTATION_NEEDED;
  }
  const bool is_membership = (type >= MLD_QUERY && type <= MLD_DONE) || type == MLD2;
  return type == TOO_BIG || (type >= ND_FIRST && type <= ND_LAST && out->hop_limit == 255) ||
         (is_membership && out->packet.destination.high >> 48 == 0xff02);
}

TG_INLINE enum parse_result parse_transport(struct frame frame, struct parsed* out) {
  const __u8 protocol = out->protocol;
  const bool is_icmp = protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
  out->packet.selector = TG_SELECT_PROTOCOL + protocol;
  if (out->fragment == LATER_FRAGMENT || !(protocol == IPPROTO_TCP || protocol == IPPROTO_UDP ||
                                           protocol == IPPROTO_SCTP || is_icmp)) {
    return PARSED;
  }
  __be16 ports[2];
  if (out->offset + sizeof(ports) > out->end ||
      !frame_copy(frame, out->offset, ports, sizeof(ports))) {
    return out->fragment == WHOLE ? NOT_LIMITED : UNREADABLE;
  }
  if (is_icmp) {
    const __u16 type_and_code = bpf_ntohs(ports[0]);
    return is_vital_icmp(out, type_and_code >> 8, type_and_code) ? NOT_LIMITED : PARSED;
  }
  __u32 table = protocol == IPPROTO_UDP ? TG_SELECT_UDP : TG_SELECT_SCTP;
  if (protocol == IPPROTO_TCP) {
    // Flags left to a second fragment are taken for a SYN, or splitting there would evade the
    // count.
    __u8 flags = TCP_SYN;
    if (out->offset + TCP_FLAGS_OFFSET < out->end) {
      frame_copy(frame, out->offset + TCP_FLAGS_OFFSET, &flags, sizeof(flags));
    }
    table = tcp_table(flags);
  }
  take_ports(ports, table, &out->packet);
  return PARSED;
}

// `out` must be zeroed.
TG_INLINE enum parse_result parse(struct frame frame, struct parsed* out) {
  __be16 type = bpf_htons(ETH_P_8021Q);
  out->offset = ETH_HLEN - TAG_BYTES;
  for (int tags = 0; tags <= MAX_TAGS && is_tag(type); tags++) {
    out->offset += TAG_BYTES;
    if (!frame_copy(frame, out->offset - sizeof(type), &type, sizeof(type))) {
      return NOT_LIMITED;
    }
  }
  out->ip_at = out->offset;
  enum parse_result result = is_tag(type) ? UNREADABLE : NOT_LIMITED;
  if (type == bpf_htons(ETH_P_IP)) {
    result = parse_ipv4(frame, out);
  } else if (type == bpf_htons(ETH_P_IPV6)) {
    result = parse_ipv6(frame, out);
  }
  return result == PARSED ? parse_transport(frame, out) : result;
}
