#include "cli/run_arguments.h"

#include <grp.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.h"
#include "base/text.h"
#include "plane/tables.h"
#include "rules/quantity.h"

namespace tollgate {
namespace {

constexpr size_t kFewestKeys = 1000;
constexpr size_t kMostConnections = 1'000'000;

// An editor's final newline or byte order mark is not part of a secret.
std::string read_secret(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string content = read_file(path, 65536);
  std::string_view secret = content;
  secret.remove_prefix(secret.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  secret = secret.substr(0, secret.find_last_not_of("\r\n") + 1);
  if (secret.empty()) {
    throw Error("{} is empty", path);
  }
  return std::string(secret);
}

void fill_from_environment(std::string& value, const char* name) {
  if (const char* found = ::secure_getenv(name); found != nullptr && value.empty()) {
    value = found;
  }
}

Endpoint parse_listener(std::string_view text) {
  const bool is_unix = text.starts_with("unix:");
  if (!is_unix && !text.starts_with('/') && !text.starts_with("./")) {
    return parse_endpoint(text);
  }
  return {std::filesystem::absolute(text.substr(is_unix ? 5 : 0)).lexically_normal()};
}

gid_t find_group(const std::string& name) {
  std::vector<char> room(1 << 20);
  group entry{};
  group* found = nullptr;
  ::getgrnam_r(name.c_str(), &entry, room.data(), room.size(), &found);
  if (found == nullptr && !std::ranges::all_of(name, [](char c) { return c >= '0' && c <= '9'; })) {
    throw Error("there is no group {}; make it with `groupadd --system`", quote(name));
  }
  return found != nullptr ? found->gr_gid : parse_number(name, "group", 0, ~0U - 1);
}

FleetOptions fleet_options(const RunArguments& arguments) {
  FleetOptions fleet{parse_redis_url(arguments.redis), arguments.redis_prefix,
                     arguments.secret_file.empty() ? "" : read_secret(arguments.secret_file)};
  RedisUrl& redis = fleet.redis;
  if (!arguments.redis_password_file.empty()) {
    redis.login.password = read_secret(arguments.redis_password_file);
  }
  fill_from_environment(redis.login.user, "TOLLGATE_REDIS_USER");
  fill_from_environment(redis.login.password, "TOLLGATE_REDIS_PASSWORD");
  fill_from_environment(redis.sentinel_login.user, "TOLLGATE_SENTINEL_USER");
  fill_from_environment(redis.sentinel_login.password, "TOLLGATE_SENTINEL_PASSWORD");
  redis.ca_file = arguments.redis_ca_file;
  if (!redis.ca_file.empty() && !redis.tls) {
    throw Error("--redis-ca-file has no effect without TLS; use a rediss:// URL");
  }
  return fleet;
}

}  // namespace

DaemonOptions to_options(const RunArguments& arguments, const std::filesystem::path& state_dir) {
  DaemonOptions options{
      .rules_file = arguments.rules,
      .state_dir = state_dir,
      .interfaces = arguments.interfaces,
      .xdp_mode = static_cast<XdpMode>(std::ranges::find(kXdpModeNames, arguments.xdp_mode) -
                                       kXdpModeNames.begin()),
      .max_keys = parse_amount(arguments.max_keys, Unit::kTokens),
      .max_connections = parse_amount(arguments.max_connections, Unit::kTokens)};
  if (options.max_connections > kMostConnections) {
    throw Error("--max-connections must be at most 1M");
  }
  if (options.max_keys < kFewestKeys || options.max_keys > kMostKeys) {
    throw Error("--max-keys must be from 1k to 100M");
  }
  if (!arguments.metrics.empty()) {
    options.metrics = parse_endpoint(arguments.metrics);
  }
  if (!arguments.check.empty()) {
    options.check = parse_listener(arguments.check);
    options.check_threads = arguments.check_threads;
  }
  if (!arguments.group.empty()) {
    options.group = find_group(arguments.group);
  }
  if (!arguments.redis.empty()) {
    options.fleet = fleet_options(arguments);
  }
  return options;
}

}  // namespace tollgate
