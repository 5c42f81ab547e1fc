// The flags of `run` as typed, and turning them into the daemon's options.
#pragma once

#include "daemon/daemon.h"

namespace tollgate {

struct RunArguments {
  std::string rules;
  std::vector<std::string> interfaces;
  std::string xdp_mode = "auto";
  std::string max_keys = std::to_string(kDefaultMaxKeys);
  std::string max_connections = std::to_string(kDefaultMaxConnections);
  std::string metrics;
  std::string check;
  size_t check_threads = 1;
  std::string group;
  std::string redis;
  std::string redis_password_file;
  std::string redis_ca_file;
  std::string redis_prefix = "tollgate";
  std::string secret_file;
};

DaemonOptions to_options(const RunArguments& arguments, const std::filesystem::path& state_dir);

}  // namespace tollgate
