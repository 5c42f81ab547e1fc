// The verdict on a packet under all of its rules. A refusal spends nothing from any of them.
#pragma once

#include "tollgate/core/bucket.h"
#include "tollgate/core/match.h"

TG_INLINE struct tg_charge tg_charge_of(const struct tg_meter* meter, __u32 meter_id,
                                        const struct tg_packet* packet) {
  const struct tg_key* mask = &meter->key_masks[packet->is_ipv6 ? 1 : 0];
  const __u64 low = packet->is_ipv6 ? packet->source.low : (__u32)packet->source.low;
const struct tg_key key = {packet->source.high & mask->high, low & mask->low};
  const struct tg_charge charge = {key, tg_tag_of(meter, meter_id, key),
                                   meter->fixed_cost + meter->cost_per_byte * packet->length};
  return charge;
}

// Counts a verdict. True if the packet may pass.
TG_INLINE bool tg_count(const struct tg_meter* meter, struct tg_view* view, bool admitted) {
  if (admitted) {
    view->counts[TG_COUNT_ALLOWED]++;
    return true;
  }
  if (TG_UNLIKELY(TG_LOAD(meter->only_watches))) {
    view->counts[TG_COUNT_SHADOW_LIMITED]++;
    return true;
  }
  view->counts[TG_COUNT_LIMITED]++;
  return false;
}

// Applies one rule and counts its verdict. A check that passes is not yet a verdict.
TG_INLINE bool tg_apply(struct tg_host* host, const struct tg_ruleset* rules, __u32 meter_id,
                        const struct tg_packet* packet, enum tg_intent intent) {
  const struct tg_meter* meter = &rules->meters[meter_id];
  struct tg_view* view = tg_current_view(host, meter, meter_id);
  if (!view) {
    return true;
  }
  const bool admitted = tg_admit(host, rules, meter, view, tg_charge_of(meter, meter_id, packet), intent);
  return (admitted && intent == TG_CHECK) || tg_count(meter, view, admitted);
}

// Several rules are applied in passes over the same list.
enum tg_pass {
  TG_PASS_CHECK,
  TG_PASS_SPEND,
  TG_PASS_REFUND,  // another CPU took a token between the check and the spending
  TG_PASS_WATCH,   // shadow rules see only what the others let through
  TG_PASS_FOLLOW_UP,
};

// Takes one rule through a pass. False if it refuses.
TG_INLINE bool tg_visit(struct tg_host* host, const struct tg_ruleset* rules, __u32 listed,
                        const struct tg_packet* packet, enum tg_pass pass) {
  const __u32 meter_id = tg_index(listed, TG_MAX_METERS);
  const struct tg_meter* meter = &rules->meters[meter_id];
  if (pass != TG_PASS_FOLLOW_UP && TG_LOAD(meter->only_watches) != (pass == TG_PASS_WATCH)) {
    return true;
  }
  if (pass != TG_PASS_FOLLOW_UP && pass != TG_PASS_REFUND) {
    return tg_apply(host, rules, meter_id, packet, pass == TG_PASS_CHECK ? TG_CHECK : TG_SPEND);
  }
  const bool refund = pass == TG_PASS_REFUND;
  struct tg_view* view = tg_current_view(host, meter, meter_id);
  if (view) {
    const struct tg_charge charge = tg_charge_of(meter, meter_id, packet);
    view->counts[TG_COUNT_ALLOWED] -= refund;
    if (!view->bypass) {
      tg_adjust(host, meter, charge.tag, refund ? -(__s64)charge.cost : (__s64)charge.cost);
    }
  }
  return true;
}

TG_FUNCTION int tg_visit_further(struct tg_host* host, const struct tg_ruleset* rules, __u32 listed,
                                 const struct tg_packet* packet, int pass) {
  return !rules || !packet || tg_visit(host, rules, listed, packet, (enum tg_pass)pass);
}

// Takes a range of the listed rules through a pass, and returns where one refused, or the end.
// The range is packed in 16-bit halves, since a BPF function has at most five arguments.
TG_FUNCTION int tg_finish_pass(struct tg_host* host, const struct tg_ruleset* rules,
                               const struct tg_packet* packet, int pass, __u32 first_and_end) {
  const struct tg_matches* matches = tg_host_matches(host);
  const __u32 end = first_and_end & 0xffff;
  __u32 next = first_and_end >> 16;
  TG_NO_UNROLL
  for (int visits = 0; visits < TG_MAX_MATCHES && matches && next < end; visits++, next++) {
    if (!tg_visit_further(host, rules, matches->meter_ids[tg_index(next, TG_MAX_MATCHES)], packet, pass)) {
      break;
    }
  }
  return (int)next;
}

enum { TG_RULES_IN_LINE = 3 };

TG_INLINE __u32 tg_run_pass(struct tg_host* host, const struct tg_ruleset* rules,
                            const struct tg_packet* packet, const struct tg_matches* matches,
                            enum tg_pass pass) {
  TG_NO_UNROLL
  for (__u32 next = 0; next < TG_RULES_IN_LINE; next++) {
    if (next >= matches->count || !tg_visit(host, rules, matches->meter_ids[next], packet, pass)) {
      return next;
    }
  }
  return matches->count <= TG_RULES_IN_LINE ? matches->count : tg_finish_pass(host, rules, packet, pass, TG_RULES_IN_LINE << 16 | matches->count);
}

TG_INLINE bool tg_decide_all(struct tg_host* host, const struct tg_ruleset* rules,
                             const struct tg_packet* packet, const struct tg_matches* matches) {
  if (tg_run_pass(host, rules, packet, matches, TG_PASS_CHECK) < matches->count) {
    return false;
  }
  const __u32 spent = tg_run_pass(host, rules, packet, matches, TG_PASS_SPEND);
  if (TG_UNLIKELY(spent < matches->count)) {
    tg_finish_pass(host, rules, packet, TG_PASS_REFUND, spent);
    return false;
  }
  if (matches->watchers) {
    tg_finish_pass(host, rules, packet, TG_PASS_WATCH, matches->count);
  }
  return true;
}

// True if the packet may pass. `shortcut` is that of its selector, and its traits are known.
TG_INLINE bool tg_decide(struct tg_host* host, const struct tg_ruleset* rules, __u32 shortcut,
                         const struct tg_packet* packet) {
  __u32 only = tg_index(shortcut, TG_MAX_METERS);
  if (packet->traits || !tg_shortcut_holds(rules, shortcut & ~TG_SHORTCUT_ANY_PORT, packet)) {
    struct tg_matches* matches = tg_host_matches(host);
    if (!matches) {
      return true;
    }
    tg_match(rules, packet, matches);
    if (packet->traits & TG_FOLLOW_UP) {
      tg_finish_pass(host, rules, packet, TG_PASS_FOLLOW_UP, matches->count);
      return true;
    }
    if (matches->count > 1) {
      return tg_decide_all(host, rules, packet, matches);
    }
    only = matches->count ? tg_index(matches->meter_ids[0], TG_MAX_METERS) : 0;
  }
  return !only || tg_apply(host, rules, only, packet, TG_SPEND);
}

// The usual case of tg_decide: at most one rule, and a key that has its slot. Anything else is
// TG_RETRY, with nothing spent or counted.
TG_INLINE enum tg_outcome tg_decide_quickly(struct tg_host* host, const struct tg_ruleset* rules,
                                            const struct tg_packet* packet) {
  const __u32 shortcut = tg_shortcut_of(rules, packet->selector);
  if (TG_UNLIKELY(!tg_shortcut_holds(rules, shortcut, packet))) {
    return TG_RETRY;
  }
  const __u32 meter_id = tg_index(shortcut, TG_MAX_METERS);
  if (!meter_id) {
    return TG_ALLOW;
  }
  const struct tg_meter* meter = &rules->meters[meter_id];
  struct tg_view* view = tg_current_view(host, meter, meter_id);
  if (TG_UNLIKELY(!view || view->bypass)) {
    return TG_RETRY;
  }
  const struct tg_charge charge = tg_charge_of(meter, meter_id, packet);
  struct tg_slot* slot = tg_find(host, charge.tag);
  if (TG_UNLIKELY(!slot)) {
    return TG_RETRY;
  }
  const enum tg_outcome outcome =
      tg_try(host, meter, view, slot, charge.tag, charge.cost, TG_SPEND_QUICKLY);
  if (TG_UNLIKELY(outcome != TG_ALLOW && outcome != TG_REFUSE)) {
    return TG_RETRY;
  }
  return tg_count(meter, view, outcome == TG_ALLOW) ? TG_ALLOW : TG_REFUSE;
}
