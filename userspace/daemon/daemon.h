#pragma once

#include <filesystem>
#include <optional>

#include "kernel/xdp.h"
#include "redis/url.h"

namespace tollgate {

constexpr size_t kDefaultMaxKeys = 500'000;
constexpr size_t kDefaultMaxConnections = 32'000;

struct FleetOptions {
  RedisUrl redis;
  std::string prefix;
  std::string secret;
};

struct DaemonOptions {
  std::filesystem::path rules_file;
  std::filesystem::path state_dir;
  std::vector<std::string> interfaces;
  XdpMode xdp_mode = XdpMode::kAuto;
  size_t max_keys = kDefaultMaxKeys;
  size_t max_connections = kDefaultMaxConnections;
  std::optional<Endpoint> metrics;
  std::optional<Endpoint> check;
  size_t check_threads = 1;
  std::optional<gid_t> group;
  std::optional<FleetOptions> fleet;
};

// Returns when asked to stop. The limits stay in force.
void run_daemon(const DaemonOptions& options);

}  // namespace tollgate
