// Programs to measure tollgate against, and a driver that feeds any of them changing sources.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { LIMITED_PORT = 9000, FIRST_SOURCE = 0x0a000000 };

__u32 key_count = 1;
__u32 in_order = 0;  // visit every key once, instead of at random
__u32 zipf = 0;      // each doubling of the rank gets the same share, as under an exponent of 1
__u64 ns_per_token = 1;
__u64 burst_ns = 1;

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} subject SEC(".maps");

enum { PASSED, DROPPED, SEQUENCE, PER_CPU_VALUES };

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, PER_CPU_VALUES);
  __type(key, __u32);
  __type(value, __u64);
} per_cpu SEC(".maps");

struct bucket {
  __u64 credit_ns;
  __u64 seen_at;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);
  __type(key, __u64);
  __type(value, struct bucket);
} buckets SEC(".maps");

static __always_inline __u64 count(__u32 index) {
  __u64* value = bpf_map_lookup_elem(&per_cpu, &index);
  return value ? (*value)++ : 0;
}

SEC("xdp.frags")
int drive(struct xdp_md* context) {
  __u8* data = (void*)(long)context->data;
  if (data + ETH_HLEN + sizeof(struct ipv6hdr) > (__u8*)(long)context->data_end) {
    return XDP_ABORTED;
  }
  __u32 key = in_order ? (__u32)count(SEQUENCE) % key_count
                       : ((__u64)bpf_get_prandom_u32() * key_count) >> 32;
  if (zipf) {
    key = (key | 1 << 23) >> bpf_get_prandom_u32() % 24;
  }
  // At this offset lies an IPv4 source, or the second half of an IPv6 source's /64.
  *(__be32*)(data + ETH_HLEN + 12) = bpf_htonl(FIRST_SOURCE + key);
  bpf_tail_call(context, &subject, 0);
  return XDP_ABORTED;
}

// The least that any limiter must parse: no tags, options, extension headers or fragments.
static __always_inline int client_of(struct xdp_md* context, __u64* client) {
  const void* end = (void*)(long)context->data_end;
  const struct ethhdr* ethernet = (void*)(long)context->data;
  const struct iphdr* ipv4 = (void*)(ethernet + 1);
  const struct ipv6hdr* ipv6 = (void*)(ethernet + 1);
  const struct udphdr* udp = NULL;
  if ((void*)(ipv4 + 1) > end) {
    return 0;
  }
  if (ethernet->h_proto == bpf_htons(ETH_P_IP) && ipv4->protocol == IPPROTO_UDP) {
    *client = ipv4->saddr;
    udp = (void*)(ipv4 + 1);
  } else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6) && (void*)(ipv6 + 1) <= end &&
             ipv6->nexthdr == IPPROTO_UDP) {
    *client = *(const __u64*)&ipv6->saddr;
    udp = (void*)(ipv6 + 1);
  }
  return udp && (void*)(udp + 1) <= end && udp->dest == bpf_htons(LIMITED_PORT);
}

SEC("xdp.frags")
int parse_and_count(struct xdp_md* context) {
  __u64 client = 0;
  count(client_of(context, &client) && client ? PASSED : DROPPED);
  return XDP_PASS;
}

// The baseline: a token bucket as it is usually written. It does not guard against other CPUs.
SEC("xdp.frags")
int lru_token_bucket(struct xdp_md* context) {
  __u64 client = 0;
  if (!client_of(context, &client)) {
    return XDP_PASS;
  }
  const __u64 now = bpf_ktime_get_ns();
  struct bucket* bucket = bpf_map_lookup_elem(&buckets, &client);
  int allowed = 1;
  if (bucket) {
    __u64 credit = bucket->credit_ns + (now - bucket->seen_at);
    credit = credit < burst_ns ? credit : burst_ns;
    allowed = credit >= ns_per_token;
    bucket->credit_ns = allowed ? credit - ns_per_token : credit;
    bucket->seen_at = now;
  } else {
    const struct bucket fresh = {burst_ns - ns_per_token, now};
    bpf_map_update_elem(&buckets, &client, &fresh, BPF_ANY);
  }
  count(allowed ? PASSED : DROPPED);
  return allowed ? XDP_PASS : XDP_DROP;
}

SEC("xdp.frags")
int pass_all(struct xdp_md* context) { return XDP_PASS; }

SEC("xdp.frags")
int drop_all(struct xdp_md* context) { return XDP_DROP; }

SEC("tc")
int count_sent(struct __sk_buff* context) {
  count(PASSED);
  return 0;
}
