// The token bucket: check, spend and adjust. No operation waits for another CPU.
#pragma once

#include "tollgate/core/account.h"

enum tg_outcome { TG_ALLOW, TG_REFUSE, TG_RETRY, TG_NEEDS_ACCOUNT };

enum tg_intent {
  TG_CHECK,
  TG_SPEND,
  TG_SPEND_ALONE,  // without telling the fleet
};

enum { TG_MAX_ATTEMPTS = 32 };

// One cost to one key under one meter.
struct tg_charge {
  struct tg_key key;
  __u64 tag;
  __u64 cost;
};

// Only the first refusal writes, so CPUs that drop one flood share its cache line.
TG_INLINE enum tg_outcome tg_refuse(struct tg_host* host, struct tg_slot* slot,
                                    struct tg_bucket bucket, __u64 tag) {
  if (TG_UNLIKELY(!(bucket.flags & TG_REFUSED)) &&
      TG_CAS(slot->word, bucket.word, bucket.word | TG_REFUSED) && bucket.flags & TG_TRACKED) {
    tg_mark_due(host, tg_account_index(tag, bucket.flags >> TG_DETAIL_SHIFT));
  }
  return TG_REFUSE;
}

TG_INLINE enum tg_outcome tg_try(struct tg_host* host, const struct tg_meter* meter,
                                 const struct tg_view* view, struct tg_slot* slot, __u64 tag,
                                 __u64 cost, enum tg_intent intent) {
  const __u64 clock = view->clock;
  struct tg_bucket bucket;
  if (TG_UNLIKELY(!tg_read(slot, meter, clock, tag, &bucket))) {
    return TG_RETRY;
  }
  // A full bucket admits anything, or a packet larger than the burst could never pass.
  if (bucket.level + cost > meter->burst) {
    const __u64 spent = tg_spent(bucket);
    if (spent && spent + cost > meter->burst &&
        !(TG_UNLIKELY(meter->on_store_failure == TG_FAIL_OPEN) &&
          tg_is_cut_off(tg_account_of(host, tag, bucket.flags)))) {
      return tg_refuse(host, slot, bucket, tag);
    }
  }

  struct tg_account* account = tg_account_of(host, tag, bucket.flags);
  if (TG_UNLIKELY(tg_is_cut_off(account) && meter->on_store_failure != TG_FAIL_LOCAL)) {
    return meter->on_store_failure == TG_FAIL_OPEN ? TG_ALLOW : tg_refuse(host, slot, bucket, tag);
  }
  if (account && TG_LOAD(account->balance) <= 0 && TG_LOAD(account->mode) == TG_LEASED &&
      view->leases_bind) {
    return tg_refuse(host, slot, bucket, tag);
  }
  if (intent == TG_CHECK) {
    return TG_ALLOW;
  }
  if (account) {
    if (TG_UNLIKELY(!TG_CAS(slot->word, bucket.word, clock + bucket.level + cost + bucket.flags))) {
      return TG_RETRY;
    }
    tg_debit(host, account, tag, bucket.flags, (__s64)cost);
    return TG_ALLOW;
  }

  const __u64 fresh_shift = intent == TG_SPEND ? view->quiet_shift : 0;
  const __u64 shift = bucket.level ? tg_quiet_shift(bucket) : fresh_shift & TG_MAX_DETAIL;
  const __u64 level = bucket.level + (cost << shift);
  if (TG_UNLIKELY(shift ? level > meter->burst : intent == TG_SPEND && view->reports)) {
    return TG_NEEDS_ACCOUNT;
  }
  const __u64 flags = (bucket.flags & (TG_GENERATION | TG_REFUSED)) | shift << TG_DETAIL_SHIFT;
  return TG_CAS(slot->word, bucket.word, clock + level + flags) ? TG_ALLOW : TG_RETRY;
}

// Adds to what a key has spent, or takes away from it, whatever its limit.
TG_FUNCTION int tg_adjust(struct tg_host* host, const struct tg_meter* meter, __u64 tag,
                          __s64 cost) {
  const struct tg_view* view = tg_host_view(host, tg_meter_id_of(tag));
  struct tg_slot* slot = tg_find(host, tag);
  struct tg_bucket bucket;
  if (!meter || !view || !slot || !tg_read(slot, meter, view->clock, tag, &bucket)) {
    return 0;
  }
  __s64 change = (__s64)((__u64)cost << tg_quiet_shift(bucket));
  if (change > (__s64)(meter->horizon - bucket.level)) {
    change = (__s64)(meter->horizon - bucket.level);
  }
  // An addition cannot lose a race, but a full bucket has to be brought up to the clock first.
  if (bucket.level || !TG_CAS(slot->word, bucket.word, view->clock + change + bucket.flags)) {
    __sync_fetch_and_add(&slot->word, change);
  }
  struct tg_account* account = tg_account_of(host, tag, bucket.flags);
  if (account) {
    tg_debit(host, account, tag, bucket.flags, cost);
  }
  return 0;
}

// One attempt to spend that also does what the usual path leaves out: a slot, then an account.
TG_FUNCTION int tg_attempt(struct tg_host* host, const struct tg_ruleset* rules,
                           const struct tg_charge* charge, int intent) {
  if (!rules || !charge) {
    return TG_ALLOW;
  }
  const __u64 tag = charge->tag;
  const struct tg_meter* meter = &rules->meters[tg_meter_id_of(tag)];
  struct tg_view* view = tg_host_view(host, tg_meter_id_of(tag));
  struct tg_slot* slot = tg_find(host, tag);
  if (!slot || !view) {
    tg_claim(host, rules, tag);
    return TG_RETRY;
  }
  const enum tg_outcome outcome =
      tg_try(host, meter, view, slot, tag, charge->cost, (enum tg_intent)intent);
  if (outcome != TG_NEEDS_ACCOUNT) {
    return outcome;
  }
  const int way =
      view->reports ? tg_open_account(host, tag, charge->key.high, charge->key.low) : -1;
  struct tg_bucket bucket;
  if (!tg_read(slot, meter, view->clock, tag, &bucket) ||
      !tg_link_account(host, slot, bucket, view->clock, tag, way) || way >= 0) {
    return TG_RETRY;
  }
  view->counts[TG_COUNT_UNREPORTED] += view->reports;
  return TG_NEEDS_ACCOUNT;
}

TG_FUNCTION int tg_spend_patiently(struct tg_host* host, const struct tg_ruleset* rules,
                                   const struct tg_charge* charge) {
  if (!rules || !charge) {
    return TG_ALLOW;
  }
  int intent = TG_SPEND;
  TG_NO_UNROLL
  for (int attempt = 0; attempt < TG_MAX_ATTEMPTS; attempt++) {
    const int outcome = tg_attempt(host, rules, charge, intent);
    if (outcome == TG_ALLOW || outcome == TG_REFUSE) {
      return outcome;
    }
    if (outcome == TG_NEEDS_ACCOUNT) {
      intent = TG_SPEND_ALONE;
    }
  }
  // Every attempt saw room and lost to another CPU. If this overdraws, the bucket repays it.
  tg_adjust(host, &rules->meters[tg_meter_id_of(charge->tag)], charge->tag, (__s64)charge->cost);
  return TG_ALLOW;
}

// Whether the charge fits, under TG_CHECK, or whether it was spent, under TG_SPEND.
TG_INLINE bool tg_admit(struct tg_host* host, const struct tg_ruleset* rules,
                        const struct tg_meter* meter, const struct tg_view* view,
                        struct tg_charge charge, enum tg_intent intent) {
  if (TG_UNLIKELY(view->bypass)) {
    return view->bypass == TG_FAIL_OPEN;
  }
  struct tg_slot* slot = tg_find(host, charge.tag);
  const enum tg_outcome outcome =
      slot ? tg_try(host, meter, view, slot, charge.tag, charge.cost, intent) : TG_RETRY;
  if (TG_LIKELY(outcome == TG_ALLOW || outcome == TG_REFUSE) || intent == TG_CHECK) {
    return outcome != TG_REFUSE;
  }
  // Only this copy has its address taken, so the usual path keeps the charge in registers.
  const struct tg_charge copy = charge;
  return tg_spend_patiently(host, rules, &copy) == TG_ALLOW;
}
