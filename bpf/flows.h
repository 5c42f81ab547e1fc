// Telling replies to this host's own flows from traffic that others began, for `port: any`.
//
// Egress notes the flows that the host begins, which covers unconnected sockets and containers
// behind NAT. A flow older than that note is recognised by its socket.
#pragma once

#include "memo.h"
#include "parse.h"

enum {
  OUTBOUND_TCP_SECONDS = MEMO_LONGEST_SECONDS,
  OUTBOUND_DATAGRAM_SECONDS = 120,
  INBOUND_SECONDS = 60,
};

TG_INLINE bool is_tcp(const struct tg_packet* packet) { return packet->selector < TG_SELECT_UDP; }

TG_INLINE bool is_syn(const struct tg_packet* packet) {
  return packet->selector / TG_PORTS == TG_SELECT_TCP_SYN / TG_PORTS;
}

TG_INLINE bool has_ports(const struct tg_packet* packet) {
  return packet->selector < TG_SELECT_PROTOCOL;
}

TG_INLINE __u16 destination_port(const struct tg_packet* packet) { return packet->selector; }

TG_INLINE __u32 outbound_seconds(const struct tg_packet* packet) {
  return is_tcp(packet) ? OUTBOUND_TCP_SECONDS : OUTBOUND_DATAGRAM_SECONDS;
}

// The same for both directions of a flow.
TG_INLINE __u64 flow_hash(const struct tg_packet* packet, bool sent) {
  const __u64 protocol = is_tcp(packet) ? 0 : packet->selector / TG_PORTS;
  const __u64 remote_port = sent ? destination_port(packet) : packet->source_port;
  const __u64 local_port = sent ? packet->source_port : destination_port(packet);
  return memo_hash(sent ? &packet->destination : &packet->source,
                   sent ? &packet->source : &packet->destination,
                   protocol << 32 | remote_port << 16 | local_port);
}

// The answer to a broadcast matches no flow, and a host that misses it loses its address.
TG_INLINE bool is_dhcp_answer(const struct tg_packet* packet) {
  return packet->is_ipv6 ? packet->selector == TG_SELECT_UDP + 546 && packet->source_port == 547
                         : packet->selector == TG_SELECT_UDP + 68 && packet->source_port == 67;
}

TG_INLINE void write_ipv6(__be32* out, struct tg_key address) {
  out[0] = bpf_htonl(address.high >> 32);
  out[1] = bpf_htonl(address.high);
  out[2] = bpf_htonl(address.low >> 32);
  out[3] = bpf_htonl(address.low);
}

enum socket_kind { NO_SOCKET, OPEN_TO_ALL, CONNECTED };

// The socket that would receive the packet if it came from `source_port`.
TG_FUNCTION int find_socket(struct xdp_md* context, const struct tg_packet* packet,
                            __u32 source_port) {
  if (!packet) {
    return NO_SOCKET;
  }
  struct bpf_sock_tuple tuple = {};
  __u32 size = sizeof(tuple.ipv4);
  if (packet->is_ipv6) {
    size = sizeof(tuple.ipv6);
    write_ipv6(tuple.ipv6.saddr, packet->source);
    write_ipv6(tuple.ipv6.daddr, packet->destination);
    tuple.ipv6.sport = bpf_htons(source_port);
    tuple.ipv6.dport = bpf_htons(destination_port(packet));
  } else {
    tuple.ipv4.saddr = bpf_htonl(packet->source.low);
    tuple.ipv4.daddr = bpf_htonl(packet->destination.low);
    tuple.ipv4.sport = bpf_htons(source_port);
    tuple.ipv4.dport = bpf_htons(destination_port(packet));
  }
  struct bpf_sock* socket = is_tcp(packet)
                                ? bpf_sk_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0)
                                : bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
  if (!socket) {
    return NO_SOCKET;
  }
  const bool connected = socket->dst_port != 0;
  bpf_sk_release(socket);
  return connected ? CONNECTED : OPEN_TO_ALL;
}

enum flow_origin { OWN_FLOW, INBOUND_FLOW, NEW_INBOUND_FLOW };

TG_INLINE enum flow_origin origin_of_flow(struct xdp_md* context, const struct tg_packet* packet) {
  if (!has_ports(packet) || is_syn(packet)) {
    return INBOUND_FLOW;
  }
  if (is_dhcp_answer(packet)) {
    return OWN_FLOW;
  }
  const __u64 hash = flow_hash(packet, false);
  struct memo* memo = memo_find(MEMO_OUTBOUND, hash);
  if (memo) {
    // Without a handshake to vouch for it, a flow stays the host's only while the host sends.
    if (is_tcp(packet)) {
      memo_keep(memo, OUTBOUND_TCP_SECONDS);
    }
    return OWN_FLOW;
  }
  memo = memo_find(MEMO_INBOUND, hash);
  if (memo) {
    memo_keep(memo, INBOUND_SECONDS);
    return INBOUND_FLOW;
  }
  // A connected socket is the host's own unless something listens on its port. No peer has port 0.
  if (packet->selector < TG_SELECT_SCTP &&
      find_socket(context, packet, packet->source_port) == CONNECTED &&
      find_socket(context, packet, 0) == NO_SOCKET) {
    memo_write(MEMO_OUTBOUND, hash, outbound_seconds(packet), 0);
    return OWN_FLOW;
  }
  return NEW_INBOUND_FLOW;
}

// So that the server's answer is not taken for the start of a flow of the host's own.
TG_INLINE void note_admitted_flow(const struct tg_packet* packet) {
  memo_write(MEMO_INBOUND, flow_hash(packet, false), INBOUND_SECONDS, 0);
}

TG_INLINE void note_sent_packet(const struct tg_packet* packet) {
  if (!has_ports(packet) || (is_tcp(packet) && !is_syn(packet))) {
    return;
  }
  // Where no rule is watching, no request was noted, and every answer would look like a start.
  const struct tg_ruleset* rules = current_rules();
  const __u32 reply = packet->selector - destination_port(packet) + packet->source_port;
  if (!is_tcp(packet) && !(rules && tg_shortcut_of(rules, reply) & TG_SHORTCUT_ANY_PORT)) {
    return;
  }
  const __u64 hash = flow_hash(packet, true);
  struct memo* inbound = is_tcp(packet) ? NULL : memo_find(MEMO_INBOUND, hash);
  if (inbound) {
    memo_keep(inbound, INBOUND_SECONDS);
  } else {
    memo_write(MEMO_OUTBOUND, hash, outbound_seconds(packet), 0);
  }
}
