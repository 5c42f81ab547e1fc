#pragma once

#include <string>
#include <vector>

#include "base/time.h"

namespace tollgate {

struct SyncTotals {
  uint64_t calls = 0;
  uint64_t keys = 0;
  uint64_t errors = 0;
  uint64_t rounds = 0;
  Nanos round_time = 0;
};

struct ShardStatus {
  std::string address;
  bool up = false;
  std::string error;
};

struct StoreStatus {
  std::string address;
  bool up = false;  // every shard is
  std::string error;
  bool is_cluster = false;
  std::vector<ShardStatus> shards;
  size_t hosts = 0;
  size_t open_accounts = 0;
  Nanos failing_time = 0;
  SyncTotals totals;
};

}  // namespace tollgate
