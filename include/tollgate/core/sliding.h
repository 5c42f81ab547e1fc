// The sliding window's second counter.
//
// A key's own slot counts the current window, as for a fixed one. The clock's step is so much
// larger than any limit that the count can still be read a window later, and before the slot is
// used again it is copied to a companion slot, where it reads as spent until that window ends too.
#pragma once

#include "tollgate/core/table.h"

TG_INLINE __u64 tg_companion_of(__u64 tag) { return tag ^ 0x5a5a5a5a5a5a4ULL; }

// True if another CPU has already begun the next window, so that this one's clock is out of date.
TG_INLINE bool tg_is_of_later_window(const struct tg_meter* meter, struct tg_bucket bucket) {
  return meter->algorithm == TG_SLIDING_WINDOW && bucket.level >= meter->step;
}

// What the key spent in the window before this one, if it has spent nothing since.
TG_INLINE __u64 tg_left_behind(const struct tg_meter* meter, __u64 clock, __u64 held, __u64 word) {
  const struct tg_bucket earlier = tg_decode(meter, clock - meter->step, held, word);
  return earlier.level < meter->step ? tg_spent(earlier) : 0;
}

// Sets the companion to `count`, as of the window in which the clock reads `clock`.
TG_INLINE bool tg_set_companion(struct tg_host* host, __u64 tag, __u64 clock, __u64 count) {
  struct tg_slot* slot = tg_find(host, tg_companion_of(tag));
  if (slot) {
    TG_STORE(slot->word, clock + count + (TG_LOAD(slot->tag) & TG_GENERATION));
  }
  return slot != NULL;
}

// False if the companion needs a slot first.
TG_FUNCTION int tg_roll_window(struct tg_host* host, const struct tg_meter* meter, __u64 clock,
                               __u64 tag) {
  const struct tg_slot* slot = tg_find(host, tag);
  if (!meter || !slot) {
    return true;
  }
  const __u64 word = TG_LOAD(slot->word);
  const __u64 count = tg_left_behind(meter, clock, TG_LOAD(slot->tag), word);
  return !count || tg_set_companion(host, tag, clock, count);
}

TG_INLINE __u64 tg_previous_count(struct tg_host* host, const struct tg_meter* meter,
                                  const struct tg_view* view, __u64 tag) {
  const struct tg_slot* slot = tg_find(host, tg_companion_of(tag));
  struct tg_bucket previous;
  if (!slot || !tg_read(slot, meter, view->clock, tg_companion_of(tag), &previous)) {
    return 0;
  }
  return previous.level < meter->burst ? previous.level : meter->burst;
}

// The part of the previous window that still counts.
TG_INLINE __u64 tg_carried(struct tg_host* host, const struct tg_meter* meter,
                           const struct tg_view* view, __u64 tag) {
  return tg_multiply_high(tg_previous_count(host, meter, view, tag), view->overlap);
}
