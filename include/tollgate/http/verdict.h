// The verdict on a request under all of its rules. A refusal spends nothing from any of them.
#pragma once

#include "tollgate/core/decide.h"
#include "tollgate/core/wait.h"
#include "tollgate/http/forwarded.h"

struct tg_refusal {
  __u32 seconds;   // until a retry can succeed
  __u16 meter_id;  // of the rule with the longest wait
  __u16 reply_id;
  __u32 may_be_leased;  // only strict rules refuse, and they have now asked for the token
};

struct tg_flow {
  struct tg_key peer;  // IPv4 is mapped into IPv6
  struct tg_key destination;
  __u16 peer_port;
  __u16 port;
  __u32 is_ipv6;
};

struct tg_request {
  struct tg_flow flow;
  __u8 only_checks;
  __u8 is_partial;      // more of the head is to come
  __u8 is_asked_about;  // by a proxy, so that only `peer` of the flow is known
  struct tg_refusal refusal;
  struct tg_charge charge;  // of the rule in hand, for want of room on the stack
  struct tg_reader reader;
};

TG_INLINE struct tg_key tg_client_of(const struct tg_request* request) {
  const struct tg_head* head = &request->reader.head;
  return head->facts.has_client ? head->client : request->flow.peer;
}

TG_INLINE void tg_group_by_connection(const struct tg_ruleset* rules,
                                      const struct tg_request* request, struct tg_key client,
                                      struct tg_matches* matches) {
  matches->count = 0;
  matches->watchers = 0;
  matches->groups[0] =
      request->is_asked_about ? rules->check_group : rules->request_groups[request->flow.port];
  if (!rules->vocabulary.names_endpoints) {
    matches->groups[1] = matches->groups[2] = matches->groups[3] = matches->groups[0];
    return;
  }
  matches->groups[1] = rules->source_port_groups[request->flow.peer_port];
  matches->groups[2] = tg_address_group(&rules->sources, client);
  matches->groups[3] = tg_address_group(&rules->destinations, request->flow.destination);
  if (request->is_asked_about) {
    matches->groups[1] = matches->groups[3] = matches->groups[0];
  }
}

TG_FUNCTION int tg_match_request(const struct tg_ruleset* rules, const struct tg_request* request,
                                 struct tg_matches* matches) {
  if (!rules || !request || !matches) {
    return 0;
  }
  const struct tg_vocabulary* vocabulary = &rules->vocabulary;
  const struct tg_facts* facts = &request->reader.head.facts;
  tg_group_by_connection(rules, request, tg_client_of(request), matches);
  matches->groups[4] = facts->method_group ? facts->method_group : vocabulary->other_method_group;
  matches->groups[5] = facts->host_group ? facts->host_group : vocabulary->other_host_group;
  matches->groups[6] = vocabulary->paths[tg_index(facts->path, TG_MAX_TERMS)].group;
  if (TG_UNLIKELY(facts->has_two_hosts)) {
    matches->groups[5] = vocabulary->unread_group;
  }
  if (TG_UNLIKELY(facts->has_parent_segment && facts->has_odd_separator)) {
    matches->groups[6] = vocabulary->unread_group;
  }
  tg_intersect(rules, matches, TG_MATCH_FIELDS);
  return 0;
}

TG_FUNCTION int tg_note_unread_by(struct tg_host* host, const struct tg_ruleset* rules,
                                  __u32 listed, __u32 counts) {
  const __u32 meter_id = tg_index(listed, TG_MAX_METERS);
  struct tg_view* view = tg_host_view(host, meter_id);
  if (!rules || !view) {
    return false;
  }
  view->counts[TG_COUNT_UNREAD] += counts;
  return rules->meters[meter_id].resets_unreadable &&
         !TG_LOAD(rules->meters[meter_id].only_watches);
}

// Adds `counts` unread connections to each rule that might apply. True if one asks for a reset.
TG_FUNCTION int tg_note_unread(struct tg_host* host, const struct tg_ruleset* rules,
                               const struct tg_request* request, __u32 counts) {
  struct tg_matches* matches = tg_host_matches(host);
  if (!rules || !request || !matches) {
    return false;
  }
  tg_group_by_connection(rules, request, request->flow.peer, matches);
  matches->groups[4] = rules->vocabulary.unread_group;
  tg_intersect(rules, matches, TG_PACKET_FIELDS);
  int resets = 0;
  TG_NO_UNROLL
  for (__u32 next = 0; next < TG_MAX_MATCHES && next < matches->count; next++) {
    resets |= tg_note_unread_by(host, rules, matches->meter_ids[next], counts);
  }
  return resets;
}

// Folds the rule's further parts into `key`, which holds its address or its first text.
TG_FUNCTION int tg_compound_key(const struct tg_meter* meter, const struct tg_head* head,
                                struct tg_key* key) {
  if (!meter || !head || !key) {
    return 0;
  }
  struct tg_digest digest;
  struct tg_key part = *key;
  tg_digest_begin(&digest);
  TG_NO_UNROLL
  for (__u64 next = !meter->keyed_by_address; next <= TG_KEY_PARTS; next++) {
    tg_sip_absorb(digest.v, part.high);
    tg_sip_absorb(digest.v, part.low);
    const __u64 source = next < TG_KEY_PARTS ? meter->key_sources[tg_index(next, TG_KEY_PARTS)] : 0;
    if (!source) {
      break;
    }
    part = head->keys[tg_index(source - 1, TG_KEY_SOURCES)];
  }
  *key = tg_digest_end(&digest);
  return 0;
}

TG_INLINE struct tg_key tg_client_key(const struct tg_meter* meter, struct tg_key address) {
  return tg_address_key(meter, address, address.high || address.low >> 32 != TG_IPV4_MAPPED >> 32);
}

// False if the rule leaves this request alone, or cannot yet tell whose it is.
TG_INLINE bool tg_key_of_request(const struct tg_meter* meter, const struct tg_request* request,
                                 struct tg_key* key) {
  const struct tg_head* head = &request->reader.head;
  const bool from_proxy = request->reader.from_proxy;
  const __u32 needed = meter->key_source_bits;
  const bool is_missing = needed & ~head->facts.keys_found;
  const bool is_in_doubt = needed & head->facts.keys_in_doubt;
  if (request->is_partial &&
      (is_missing || is_in_doubt || meter->strict || (meter->keyed_by_address && from_proxy))) {
    return false;
  }
  if (TG_UNLIKELY(is_missing && from_proxy && !head->facts.is_forwarded && !is_in_doubt)) {
    return false;  // the proxy's own health check
  }
  const bool has_text = needed && !is_missing && !is_in_doubt;
  if (has_text && !meter->keyed_by_address) {
    *key = head->keys[tg_index(meter->key_sources[0] - 1, TG_KEY_SOURCES)];
  } else {
    *key = tg_client_key(meter, tg_client_of(request));
  }
  if (TG_UNLIKELY(has_text && (meter->keyed_by_address || meter->key_sources[1]))) {
    tg_compound_key(meter, head, key);
  }
  return true;
}

TG_FUNCTION int tg_note_refusal(struct tg_host* host, const struct tg_meter* meter,
                                const struct tg_view* view, struct tg_request* request) {
  if (!meter || !view || !request) {
    return 0;
  }
  const struct tg_charge* charge = &request->charge;
  struct tg_refusal* refusal = &request->refusal;
  const __u32 seconds = tg_whole_seconds(tg_wait_ns(host, meter, view, charge));
  refusal->may_be_leased = tg_awaits_lease(host, meter, view, charge->tag) &&
                           (refusal->may_be_leased || !refusal->meter_id);
  if (seconds > refusal->seconds) {
    refusal->seconds = seconds;
    refusal->meter_id = tg_meter_id_of(charge->tag);
    refusal->reply_id = view->bypass ? (__u16)TG_REPLY_STORE_IS_DOWN : refusal->meter_id;
  }
  return 0;
}

// Takes one rule through a pass. False if it refuses.
TG_FUNCTION int tg_visit_request(struct tg_host* host, const struct tg_ruleset* rules, __u32 listed,
                                 struct tg_request* request, int pass) {
  if (!rules || !request) {
    return true;
  }
  const __u32 meter_id = tg_index(listed, TG_MAX_METERS);
  const struct tg_meter* meter = &rules->meters[meter_id];
  struct tg_view* view = tg_current_view(host, meter, meter_id);
  struct tg_charge* charge = &request->charge;
  if (!view || !tg_takes_part(meter, pass) || !tg_key_of_request(meter, request, &charge->key)) {
    return true;
  }
  // Browsers do send a cookie twice, so that only counts as a missing key.
  if (TG_UNLIKELY(meter->key_source_bits & request->reader.head.facts.keys_in_doubt &
                  ~rules->vocabulary.cookie_sources)) {
    if (pass == TG_PASS_WATCH) {
      return tg_count(meter, view, false, TG_SPEND);
    }
    const struct tg_refusal for_good = {~0U, (__u16)meter_id, TG_REPLY_TWO_KEYS};
    request->refusal = for_good;
    return false;
  }
  charge->tag = tg_tag_of(meter, meter_id, charge->key);
  charge->cost = meter->fixed_cost;
  const enum tg_outcome quick = view->quick && pass < TG_PASS_REFUND
                                    ? tg_admit_quickly(host, meter, view, *charge, pass & TG_CHECK)
                                    : TG_RETRY;
  const bool admitted = quick == TG_RETRY ? tg_take_through(host, rules, meter, view, charge, pass)
                                          : quick == TG_ALLOW;
  if (!admitted && pass != TG_PASS_WATCH) {
    tg_note_refusal(host, meter, view, request);
    return false;
  }
  return pass == TG_PASS_REFUND || tg_count(meter, view, admitted, pass & TG_CHECK);
}

// Takes the list, up to `end`, through a pass. Returns where the spending was refused, or `end`.
TG_FUNCTION int tg_request_pass(struct tg_host* host, const struct tg_ruleset* rules,
                                struct tg_request* request, int pass, __u32 end) {
  const struct tg_matches* matches = tg_host_matches(host);
  __u32 next = 0;
  TG_NO_UNROLL
  while (matches && next < TG_MAX_MATCHES && next < end &&
         (tg_visit_request(host, rules, matches->meter_ids[tg_index(next, TG_MAX_MATCHES)], request,
                           pass) |
          (pass != TG_PASS_SPEND))) {
    next++;
  }
  return (int)next;
}

// Whether the rest of an unfinished head could no longer change which rules apply.
TG_INLINE bool tg_matches_are_settled(const struct tg_ruleset* rules,
                                      const struct tg_reader* reader) {
  const struct tg_facts* facts = &reader->head.facts;
  return reader->framing.said & TG_PAST_START_LINE &&
         (!rules->vocabulary.reads_hosts || facts->has_host || facts->has_authority) &&
         !(rules->vocabulary.names_clients && reader->from_proxy);
}

// True if the request may pass. Otherwise `refusal` says why, and
// the caller counts it with tg_count_refusal if it gives that answer.
TG_INLINE bool tg_decide_request(struct tg_host* host, const struct tg_ruleset* rules,
                                 struct tg_request* request) {
  struct tg_matches* matches = tg_host_matches(host);
  __builtin_memset(&request->refusal, 0, sizeof(request->refusal));
  if (!matches) {
    return true;
  }
  tg_match_request(rules, request, matches);
  if (TG_LIKELY(matches->count == 1 && !matches->watchers)) {
    return tg_visit_request(host, rules, matches->meter_ids[0], request,
                            request->only_checks ? TG_PASS_CHECK : TG_PASS_SPEND);
  }
  if (!matches->count) {
    return true;
  }
  tg_request_pass(host, rules, request, TG_PASS_CHECK, matches->count);
  if (request->refusal.meter_id || request->only_checks) {
    return !request->refusal.meter_id;
  }
  const __u32 spent = tg_request_pass(host, rules, request, TG_PASS_SPEND, matches->count);
  const bool allowed = spent == matches->count;
  if (!allowed || matches->watchers) {
    tg_request_pass(host, rules, request, allowed ? TG_PASS_WATCH : TG_PASS_REFUND, spent);
  }
  return allowed;
}

TG_INLINE void tg_count_refusal(struct tg_host* host, const struct tg_refusal* refusal) {
  struct tg_view* view = tg_host_view(host, tg_index(refusal->meter_id, TG_MAX_METERS));
  if (view) {
    view->counts[TG_COUNT_LIMITED]++;
  }
}
