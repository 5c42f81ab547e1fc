// How long a refused key has to wait.
#pragma once

#include "tollgate/core/sliding.h"

TG_INLINE __u64 tg_time_to_mint(const struct tg_meter* meter, __u64 units) {
  return units * meter->wait_whole + tg_multiply_high(units, meter->wait_fraction);
}

// How much of a window has to pass before `count`, fading across it, rounds down to `room`.
TG_INLINE __u64 tg_time_to_fade(const struct tg_meter* meter, __u64 count, __u64 room) {
  return room >= count
             ? 0
             : meter->window_ns - tg_multiply_high(meter->window_ns, (room + 1) * (~0ULL / count));
}

// 0 if this host's own bucket has room.
TG_INLINE __u64 tg_local_wait_ns(struct tg_host* host, const struct tg_meter* meter,
                                 const struct tg_view* view, __u64 tag, __u64 cost) {
  const struct tg_slot* slot = tg_find(host, tag);
  struct tg_bucket bucket;
  if (!slot || !tg_read(slot, meter, view->clock, tag, &bucket)) {
    return 0;
  }
  const __u64 spent = tg_spent(bucket);
  const __u64 room = meter->burst > cost ? meter->burst - cost : 0;
  if (meter->algorithm == TG_TOKEN_BUCKET) {
    const __u64 unread = tg_minted_by(meter, view->now_ns) % TG_GRAIN;
    return spent > room ? tg_time_to_mint(meter, spent - room - unread) : 0;
  }
  const __u64 left = tg_window_left_ns(meter, view->now_ns);
  if (meter->algorithm == TG_FIXED_WINDOW) {
    return left;
  }
  if (spent > room) {
    return left + tg_time_to_fade(meter, spent < meter->burst ? spent : meter->burst, room);
  }
  const __u64 faded_at =
      tg_time_to_fade(meter, tg_previous_count(host, meter, view, tag), room - spent);
  const __u64 passed = meter->window_ns - left;
  return faded_at > passed ? faded_at - passed : 0;
}

// The first whole second at which the cost fits. If it is the fleet that has no room, all that is
// known here is how long the cost takes to mint.
TG_FUNCTION int tg_seconds_to_wait(struct tg_host* host, const struct tg_meter* meter, __u64 tag,
                                   __u64 cost) {
  enum { SECOND_NS = 1000000000, ROUNDING_NS = 100, LONGEST = 99999999 };
  const struct tg_view* view = tg_host_view(host, tg_meter_id_of(tag));
  if (!meter || !view) {
    return 1;
  }
  const __u64 local = tg_local_wait_ns(host, meter, view, tag, cost);
  const __u64 wait = local ? local : tg_time_to_mint(meter, cost);
  const __u64 seconds = (wait + SECOND_NS - ROUNDING_NS) / SECOND_NS;
  return seconds > LONGEST ? LONGEST : (int)(seconds ? seconds : 1);
}
