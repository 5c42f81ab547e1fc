// Which server holds which slots, be it one server, a Cluster or a master under Sentinel.
#pragma once

#include "redis/connection.h"

namespace tollgate {

struct Topology {
  struct Range {
    uint16_t first;
    uint16_t last;
    Endpoint master;
  };

  bool is_cluster = false;
  std::vector<Range> ranges;
  std::vector<Endpoint> members;  // replicas too, to ask when the seeds are gone

  // Null if no server has that slot.
  [[nodiscard]] const Endpoint* master_of(uint16_t slot) const;
};

uint16_t slot_of(std::string_view hash_tag);

// The reply to CLUSTER SLOTS. A server that does not know its own address means `asked`.
Topology read_cluster_slots(const Reply& reply, const Endpoint& asked);
// Where a MOVED or ASK error points.
Endpoint read_redirect(std::string_view error, const Endpoint& asked);

// Asks one server or sentinel.
Task<Topology> discover(const Connector& connector, Endpoint informant);

}  // namespace tollgate
