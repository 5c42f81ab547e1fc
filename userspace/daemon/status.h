// A snapshot of a host, from which both `status` and the metrics are written.
#pragma once

#include <optional>

#include "fleet/status.h"
#include "kernel/connections.h"
#include "kernel/xdp.h"
#include "plane/tables.h"
#include "rules/rule.h"

namespace tollgate {

struct RuleStatus {
  const Rule* rule;
  bool paused;
  std::string why_not_enforced;  // empty if something on this host applies it
  Counts counts;
};

struct Status {
  bool ready = false;
  std::string rules_origin;
  uint64_t rules_version = 0;
  std::string rules_error;   // why the last reload was refused
  std::string file_differs;  // how the --rules file stands, if it is not what is in force
  std::vector<RuleStatus> rules;
  std::vector<Attachment> interfaces;
  size_t table_slots = 0;
  double table_occupancy = 0;
  uint64_t evictions = 0;
  uint64_t unreadable_packets = 0;
  std::optional<ConnectionCounts> connections;
  std::optional<StoreStatus> store;
};

// What follows "is not enforced".
std::string describe_unread(const Rule& rule, uint64_t connections);
std::string status_json(const Status& status);
std::string rules_json(const RuleFile& file);
std::string metrics_text(const Status& status);

}  // namespace tollgate
