#pragma once

#include <string>
#include <vector>

#include "base/endpoint.h"

namespace tollgate {

struct Login {
  std::string user;
  std::string password;
  unsigned database = 0;
};

struct RedisUrl {
  std::vector<Endpoint> seeds;  // servers of a Cluster, sentinels, or the one server
  std::string sentinel_master;
  Login login;
  Login sentinel_login;
  bool tls = false;
  std::string ca_file;  // empty for the system's

  // Without the password.
  [[nodiscard]] std::string describe() const;
};

// redis[s]://[USER[:PASSWORD]@]HOST[:PORT][,HOST...][/DB]
// redis[s]+sentinel://[USER[:PASSWORD]@]HOST[:PORT][,HOST...]/MASTER[/DB]
// unix://[USER[:PASSWORD]@]/PATH
// No error repeats the URL, which may hold a password.
RedisUrl parse_redis_url(std::string_view text);

}  // namespace tollgate
