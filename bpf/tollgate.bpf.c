// The XDP program that limits packets, and the egress program that watches for the host's flows.

#include <linux/pkt_cls.h>

#include "flows.h"
#include "fragments.h"
#include "host.h"
#include "parse.h"
#include "tollgate/core/decide.h"

// No sender has a reason to hide its port, so such a packet is dropped if any rule is enforced.
TG_INLINE int judge_unreadable(void) {
  const struct tg_control* control = tg_host_control(THIS_HOST);
  __u64* dropped = map_entry(&tg_unreadable, 0);
  if (!control || !dropped || !TG_LOAD(control->enforcing)) {
    return XDP_PASS;
  }
  ++*dropped;
  return XDP_DROP;
}

// For packets that `port: any` might spare, and those that could not be read in place.
TG_FUNCTION int judge(struct xdp_md* context, const struct tg_ruleset* rules,
                      struct tg_packet* packet) {
  if (!rules || !packet) {
    return XDP_PASS;
  }
  const struct tg_route route = tg_route_of(rules, packet->selector);
  const int origin = route.shortcut & TG_SHORTCUT_ANY_PORT && !packet->traits
                         ? origin_of_flow(context, packet)
                         : INBOUND_FLOW;
  if (origin == OWN_FLOW) {
    packet->traits |= TG_OWN_FLOW;
  }
  if (!tg_decide(THIS_HOST, rules, route, packet)) {
    return XDP_DROP;
  }
  if (origin == NEW_INBOUND_FLOW) {
    note_admitted_flow(packet);
  }
  return XDP_PASS;
}

TG_FUNCTION int parse_by_copy(struct xdp_md* context, struct parsed* parsed) {
  return parsed ? parse((struct frame){READ_XDP_COPY, context}, parsed) : NOT_LIMITED;
}

TG_INLINE int judge_by_copy(struct xdp_md* context, const struct tg_ruleset* rules) {
  struct parsed parsed = {};
  const int result = parse_by_copy(context, &parsed);
  if (result != PARSED) {
    return result == UNREADABLE ? judge_unreadable() : XDP_PASS;
  }
  if (parsed.fragment != WHOLE && !recall_datagram(&parsed)) {
    return XDP_DROP;
  }
  const int verdict = judge(context, rules, &parsed.packet);
  if (parsed.fragment == FIRST_FRAGMENT) {
    remember_datagram(&parsed, verdict == XDP_PASS);
  }
  return verdict;
}

SEC("xdp.frags")
int tollgate(struct xdp_md* context) {
  const struct frame frame = {READ_IN_PLACE, context, (void*)(long)context->data,
                              (void*)(long)context->data_end};
  struct parsed parsed = {};
  const enum parse_result result = parse(frame, &parsed);
  const struct tg_ruleset* rules = current_rules();
  if (TG_UNLIKELY(result == NOT_LIMITED || !rules)) {
    return XDP_PASS;
  }
  if (TG_UNLIKELY(result != PARSED)) {
    return judge_by_copy(context, rules);
  }
  const struct tg_route route = tg_route_of(rules, parsed.packet.selector);
  if (!route.group) {
    return XDP_PASS;
  }
  if (TG_UNLIKELY(route.shortcut & TG_SHORTCUT_ANY_PORT)) {
    struct tg_packet copy = parsed.packet;
    return judge(context, rules, &copy);
  }
  return tg_decide(THIS_HOST, rules, route, &parsed.packet) ? XDP_PASS : XDP_DROP;
}

SEC("tc")
int tollgate_egress(struct __sk_buff* context) {
  struct parsed parsed = {};
  if (parse((struct frame){READ_SKB_COPY, context}, &parsed) == PARSED) {
    note_sent_packet(&parsed.packet);
  }
  return TC_ACT_UNSPEC;  // on to the next filter
}
