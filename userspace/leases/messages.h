// What a host and the store say to each other about one key. Amounts are in tokens.
#pragma once

#include <cstdint>

#include "base/time.h"
#include "tollgate/core/meter.h"

namespace tollgate {

struct Report {
  uint32_t account = 0;
  uint64_t tag = 0;
  tg_key key{};
  Nanos made_at = 0;

  double rate = 0;  // per second
  double burst = 0;
  double used = 0;  // since the last report; negative hands back the rest of a lease
  Nanos age = 0;    // none of that use is older than this
  double want = 0;  // the lease asked for
  // What this host's own bucket shows as spent. The fleet has spent at least that, so it restores
  // a key that the store has lost, or one that this host could not report for a while.
  double known_spent = 0;
  bool catching_up = false;
};

struct Answer {
  double spent = 0;  // by the whole fleet, with every lease but this one
  double granted = 0;
};

}  // namespace tollgate
