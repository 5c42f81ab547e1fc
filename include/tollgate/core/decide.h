// The verdict on a packet under all of its rules. A refusal spends nothing from any of them.
#pragma once

#include "tollgate/core/bucket.h"
#include "tollgate/core/match.h"

TG_INLINE struct tg_charge tg_charge_of(const struct tg_meter* meter, __u32 meter_id,
                                        const struct tg_packet* packet) {
  const struct tg_key* mask = &meter->key_masks[packet->is_ipv6 ? 1 : 0];
  const struct tg_key key = {packet->source.high & mask->high, packet->source.low & mask->low};
  const struct tg_charge charge = {key, tg_tag_of(meter, meter_id, key),
                                   meter->fixed_cost + meter->cost_per_byte * packet->length};
  return charge;
}

TG_INLINE bool tg_only_watches(struct tg_host* host, const struct tg_meter* meter, __u32 meter_id) {
  const struct tg_control* control = tg_host_control(host);
  return !control || (meter->shadow | TG_LOAD(control->paused[tg_index(meter_id, TG_MAX_METERS)]));
}

// Applies one rule and counts its verdict. A check that passes is not yet a verdict.
TG_INLINE bool tg_apply(struct tg_host* host, const struct tg_ruleset* rules, __u32 meter_id,
                        const struct tg_packet* packet, enum tg_intent intent) {
  const struct tg_meter* meter = &rules->meters[meter_id];
  struct tg_view* view = tg_current_view(host, meter, meter_id);
  if (!view) {
    return true;
  }
  if (tg_admit(host, rules, meter, view, tg_charge_of(meter, meter_id, packet), intent)) {
    view->counts[TG_COUNT_ALLOWED] += intent != TG_CHECK;
    return true;
  }
  if (TG_UNLIKELY(tg_only_watches(host, meter, meter_id))) {
    view->counts[TG_COUNT_SHADOW_LIMITED]++;
    return true;
  }
  view->counts[TG_COUNT_LIMITED]++;
  return false;
}

// Several rules are applied in passes over the same matches.
enum tg_pass {
  TG_PASS_CHECK,
  TG_PASS_SPEND,
  TG_PASS_REFUND,  // another CPU took a token between the check and the spending
  TG_PASS_WATCH,   // shadow rules see only what the others let through
  TG_PASS_FOLLOW_UP,
};

enum tg_progress { TG_GO_ON, TG_PASSED, TG_REFUSED_BY_RULE };

struct tg_decision {
  struct tg_matches matches;
  __u16 pass;
  __u16 spent_from;
  __u16 watchers;
};

TG_INLINE enum tg_progress tg_begin_pass(const struct tg_ruleset* rules,
                                         struct tg_decision* decision, enum tg_pass pass) {
  decision->pass = pass;
  tg_rewind(rules, &decision->matches);
  return TG_GO_ON;
}

TG_INLINE void tg_settle(struct tg_host* host, const struct tg_meter* meter, __u32 meter_id,
                         const struct tg_packet* packet, bool refund) {
  struct tg_view* view = tg_current_view(host, meter, meter_id);
  if (!view) {
    return;
  }
  view->counts[TG_COUNT_ALLOWED] -= refund;
  if (!view->bypass) {
    const struct tg_charge charge = tg_charge_of(meter, meter_id, packet);
    tg_adjust(host, meter, charge.tag, refund ? -(__s64)charge.cost : (__s64)charge.cost);
  }
}

// Takes one rule through the current pass. False if it refuses.
TG_INLINE bool tg_visit(struct tg_host* host, const struct tg_ruleset* rules, __u32 meter_id,
                        const struct tg_packet* packet, struct tg_decision* decision) {
  const struct tg_meter* meter = &rules->meters[meter_id];
  const __u16 pass = decision->pass;
  if (pass != TG_PASS_FOLLOW_UP &&
      tg_only_watches(host, meter, meter_id) != (pass == TG_PASS_WATCH)) {
    decision->watchers = 1;
    return true;
  }
  if (pass == TG_PASS_FOLLOW_UP || pass == TG_PASS_REFUND) {
    decision->spent_from--;
    tg_settle(host, meter, meter_id, packet, pass == TG_PASS_REFUND);
    return true;
  }
  if (!tg_apply(host, rules, meter_id, packet, pass == TG_PASS_CHECK ? TG_CHECK : TG_SPEND)) {
    return false;
  }
  decision->spent_from += pass == TG_PASS_SPEND;
  return true;
}

TG_FUNCTION int tg_step(struct tg_host* host, const struct tg_ruleset* rules,
                        const struct tg_packet* packet, struct tg_decision* decision) {
  if (!rules || !packet || !decision) {
    return TG_PASSED;
  }
  const __u32 meter_id = tg_next_match(rules, &decision->matches);
  if (meter_id && !tg_visit(host, rules, meter_id, packet, decision)) {
    return decision->spent_from ? tg_begin_pass(rules, decision, TG_PASS_REFUND)
                                : TG_REFUSED_BY_RULE;
  }
  const bool finished = tg_no_more_matches(&decision->matches);
  if (decision->pass == TG_PASS_REFUND) {
    return finished || !decision->spent_from ? TG_REFUSED_BY_RULE : TG_GO_ON;
  }
  if (!finished) {
    return TG_GO_ON;
  }
  if (decision->pass == TG_PASS_CHECK) {
    return tg_begin_pass(rules, decision, TG_PASS_SPEND);
  }
  if (decision->pass == TG_PASS_SPEND && decision->watchers) {
    return tg_begin_pass(rules, decision, TG_PASS_WATCH);
  }
  return TG_PASSED;
}

// At most three passes, each with a step per position and per empty word.
enum { TG_MAX_STEPS = 3 * (TG_MAX_POSITIONS + TG_GROUP_WORDS) };

TG_FUNCTION int tg_decide_by_groups(struct tg_host* host, const struct tg_ruleset* rules,
                                    const struct tg_packet* packet) {
  if (!rules || !packet) {
    return TG_PASSED;
  }
  struct tg_decision decision = {};
  tg_match(rules, packet, &decision.matches);
  if (tg_no_more_matches(&decision.matches)) {
    return TG_PASSED;
  }
  decision.pass = packet->traits & TG_FOLLOW_UP ? TG_PASS_FOLLOW_UP : TG_PASS_CHECK;
  TG_NO_UNROLL
  for (int step = 0; step < TG_MAX_STEPS; step++) {
    const int progress = tg_step(host, rules, packet, &decision);
    if (progress != TG_GO_ON) {
      return progress;
    }
  }
  return TG_PASSED;
}

// True if the packet may pass. `route` is that of its selector.
TG_INLINE bool tg_decide(struct tg_host* host, const struct tg_ruleset* rules,
                         struct tg_route route, const struct tg_packet* packet) {
  if (TG_UNLIKELY(route.shortcut & TG_SHORTCUT_NONE || packet->traits ||
                  tg_source_may_be_named(rules, packet))) {
    const struct tg_packet copy = *packet;
    return tg_decide_by_groups(host, rules, &copy) == TG_PASSED;
  }
  const __u32 meter_id = tg_index(route.shortcut, TG_MAX_METERS);
  return meter_id == TG_SHORTCUT_NO_RULE || tg_apply(host, rules, meter_id, packet, TG_SPEND);
}
