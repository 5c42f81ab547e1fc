// From a frame to what rules can see. Read in place, it handles the ordinary packet and gives up
// on the rest; read by copy, it goes wherever the kernel's stack would.
#pragma once

#include <bpf/bpf_endian.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "frame.h"
#include "tollgate/core/packet.h"

enum parse_result {
  PARSED,
  NOT_LIMITED,  // not IP, vital to the link, or so broken that the stack drops it
  NEEDS_COPY,
  UNREADABLE,  // the stack might deliver it, but its port cannot be found
};

enum fragment_kind { WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT };

struct parsed {
  struct tg_packet packet;
  __u32 fragment_id;
  __u32 offset;  // of the next header
  __u32 end;     // of the IP packet, which padding may follow
  __u8 protocol;
  __u8 fragment;
  __u8 hop_limit;
};

enum {
  TAGS_IN_PLACE = 2,
  MAX_TAGS = 8,
  MAX_EXTENSIONS = 1200,  // as many as fit a jumbo frame
  MAX_EXTENSIONS_SENT = 3,
  IPV4_MORE_FRAGMENTS = 0x2000,
  IPV4_FRAGMENT_OFFSET = 0x1fff,
  IPV6_MORE_FRAGMENTS = 1,
  IPV6_FRAGMENT_OFFSET = 0xfff8,
  TCP_FLAGS_OFFSET = 13,
  TCP_SYN = 0x02,
  TCP_ACK = 0x10,
};

TG_INLINE enum parse_result cut_short(struct frame frame) {
  return frame.reader == READ_IN_PLACE ? NEEDS_COPY : NOT_LIMITED;
}

// A length is believed only if the frame bears it out, or small packets could drain a byte limit.
TG_INLINE enum parse_result take_length(struct frame frame, struct parsed* out, __u32 length) {
  out->packet.length = length;
  out->end = out->offset + length;
  return frame_reaches(frame, out->end) ? PARSED : cut_short(frame);
}

// An aggregate over 64 KB (BIG TCP) says 0 for its length.
TG_INLINE enum parse_result take_frame_length(struct frame frame, struct parsed* out) {
  if (frame.reader == READ_IN_PLACE) {
    return NEEDS_COPY;
  }
  const __u32 size = frame.reader == READ_XDP_COPY ? bpf_xdp_get_buff_len(frame.context)
                                                   : ((struct __sk_buff*)frame.context)->len;
  return take_length(frame, out, size - out->offset);
}

TG_INLINE enum parse_result parse_ipv4(struct frame frame, struct parsed* out) {
  struct iphdr scratch;
  const struct iphdr* ip = frame_bytes(frame, out->offset, &scratch, sizeof(scratch));
  if (!ip) {
    return cut_short(frame);
  }
  const __u32 fragment = bpf_ntohs(ip->frag_off) & (IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET);
  if (frame.reader == READ_IN_PLACE ? TG_UNLIKELY(ip->ihl != 5 || fragment) : ip->ihl < 5) {
    return cut_short(frame);
  }
  out->packet.source.low = TG_IPV4_MAPPED | bpf_ntohl(ip->saddr);
  out->packet.destination.low = TG_IPV4_MAPPED | bpf_ntohl(ip->daddr);
  out->protocol = ip->protocol;
  if (fragment) {
    out->fragment = fragment & IPV4_FRAGMENT_OFFSET ? LATER_FRAGMENT : FIRST_FRAGMENT;
    out->fragment_id = (__u32)ip->protocol << 16 | ip->id;
  }
  const enum parse_result result = TG_LIKELY(ip->tot_len)
                                       ? take_length(frame, out, bpf_ntohs(ip->tot_len))
                                       : take_frame_length(frame, out);
  out->offset += frame.reader == READ_IN_PLACE ? sizeof(*ip) : ip->ihl * 4UL;
  return result;
}

TG_INLINE bool is_extension(__u8 protocol) {
  return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
         protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

// Steps over one IPv6 extension header. Returns true if another follows.
TG_INLINE bool skip_extension(struct frame frame, struct parsed* out) {
  struct {
    __u8 next;
    __u8 length;
    __be16 fragment;
    __u32 fragment_id;
  } header;
  if (out->offset + sizeof(header) > out->end ||
      !frame_bytes(frame, out->offset, &header, sizeof(header))) {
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
  return out->fragment != LATER_FRAGMENT && is_extension(header.next);
}

TG_FUNCTION int skip_received_extension(struct xdp_md* context, struct parsed* out) {
  return out && skip_extension((struct frame){READ_XDP_COPY, context}, out);
}

TG_INLINE enum parse_result skip_extensions(struct frame frame, struct parsed* out) {
  if (frame.reader == READ_IN_PLACE) {
    return NEEDS_COPY;
  }
  const bool received = frame.reader == READ_XDP_COPY;
  TG_NO_UNROLL
  for (int count = 0; count < (received ? MAX_EXTENSIONS : MAX_EXTENSIONS_SENT); count++) {
    if (!(received ? skip_received_extension(frame.context, out) : skip_extension(frame, out))) {
      break;
    }
  }
  return out->fragment != LATER_FRAGMENT && is_extension(out->protocol) ? UNREADABLE : PARSED;
}

TG_INLINE struct tg_key ipv6_key(const struct in6_addr* address) {
  const __u64* halves = (const __u64*)address;
  return (struct tg_key){bpf_be64_to_cpu(halves[0]), bpf_be64_to_cpu(halves[1])};
}

TG_INLINE enum parse_result parse_ipv6(struct frame frame, struct parsed* out) {
  struct ipv6hdr scratch __attribute__((aligned(8)));
  const struct ipv6hdr* ip = frame_bytes(frame, out->offset, &scratch, sizeof(scratch));
  if (!ip) {
    return cut_short(frame);
  }
  out->packet.is_ipv6 = 1;
  out->packet.source = ipv6_key(&ip->saddr);
  out->packet.destination = ipv6_key(&ip->daddr);
  out->protocol = ip->nexthdr;
  out->hop_limit = ip->hop_limit;
  const enum parse_result result =
      TG_LIKELY(ip->payload_len) ? take_length(frame, out, bpf_ntohs(ip->payload_len) + sizeof(*ip))
                                 : take_frame_length(frame, out);
  out->offset += sizeof(*ip);
  if (result != PARSED || TG_LIKELY(out->protocol == IPPROTO_TCP || out->protocol == IPPROTO_UDP)) {
    return result;
  }
  return is_extension(out->protocol) ? skip_extensions(frame, out) : PARSED;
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

TG_INLINE bool opens_connection(struct frame frame, const struct parsed* out, bool* known) {
  __u8 scratch;
  const __u8* flags = frame_bytes(frame, out->offset + TCP_FLAGS_OFFSET, &scratch, 1);
  // Flags left to a second fragment are taken for a SYN, or splitting there would evade the count.
  *known = flags && (out->fragment == WHOLE || out->offset + TCP_FLAGS_OFFSET < out->end);
  return !*known || (*flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
}

TG_INLINE enum parse_result parse_transport(struct frame frame, struct parsed* out) {
  const __u8 protocol = out->protocol;
  const bool is_icmp = protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
  out->packet.selector = TG_SELECT_PROTOCOL + protocol;
  if (out->fragment == LATER_FRAGMENT || !(protocol == IPPROTO_TCP || protocol == IPPROTO_UDP ||
                                           protocol == IPPROTO_SCTP || is_icmp)) {
    return PARSED;
  }
  __be16 scratch[2];
  const __be16* ports = frame_bytes(frame, out->offset, scratch, sizeof(scratch));
  if (out->fragment != WHOLE && out->offset + sizeof(scratch) > out->end) {
    return UNREADABLE;
  }
  if (!ports) {
    return cut_short(frame);
  }
  if (TG_UNLIKELY(is_icmp)) {
    const __u16 type_and_code = bpf_ntohs(ports[0]);
    return is_vital_icmp(out, type_and_code >> 8, type_and_code) ? NOT_LIMITED : PARSED;
  }
  __u32 table = protocol == IPPROTO_UDP ? TG_SELECT_UDP : TG_SELECT_SCTP;
  if (protocol == IPPROTO_TCP) {
    bool known = false;
    table = opens_connection(frame, out, &known) ? TG_SELECT_TCP_SYN : TG_SELECT_TCP;
    if (!known && out->fragment == WHOLE) {
      return cut_short(frame);
    }
  }
  out->packet.source_port = bpf_ntohs(ports[0]);
  out->packet.selector = table + bpf_ntohs(ports[1]);
  return PARSED;
}

TG_INLINE bool is_tag(__be16 type) {
  return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

// `out` must be zeroed.
TG_INLINE enum parse_result parse(struct frame frame, struct parsed* out) {
  __be16 type = bpf_htons(ETH_P_8021Q);
  __u32 offset = ETH_HLEN - 4;
  for (int tags = 0; tags <= (frame.reader == READ_IN_PLACE ? TAGS_IN_PLACE : MAX_TAGS); tags++) {
    offset += 4;
    __be16 scratch;
    const __be16* next = frame_bytes(frame, offset - sizeof(type), &scratch, sizeof(scratch));
    if (!next) {
      return cut_short(frame);
    }
    type = *next;
    if (TG_LIKELY(type == bpf_htons(ETH_P_IP)) || !is_tag(type)) {
      break;
    }
  }
  out->offset = offset;

  enum parse_result result = NOT_LIMITED;
  if (type == bpf_htons(ETH_P_IP)) {
    result = parse_ipv4(frame, out);
  } else if (type == bpf_htons(ETH_P_IPV6)) {
    result = parse_ipv6(frame, out);
  } else if (is_tag(type)) {
    result = frame.reader == READ_IN_PLACE ? NEEDS_COPY : UNREADABLE;
  }
  return result == PARSED ? parse_transport(frame, out) : result;
}
