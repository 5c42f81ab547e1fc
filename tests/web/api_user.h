// A client that calls the balancer of servers.h at a steady rate, on one connection.
#pragma once

#include <string>
#include <vector>

#include "base/handles.h"
#include "base/time.h"

namespace tollgate::lab {

class ApiUser {
 public:
  ApiUser(std::string key, double per_second);

  // Each one's counts are then those of this time. Throws at any answer but 200 and 429.
  static void run_for(Nanos time, const std::vector<ApiUser*>& users);

  uint64_t sent = 0;
  uint64_t served = 0;
  std::string last_refusal;

 private:
  void ask();

  std::string key_;
  double per_second_;
  Fd socket_;
};

}  // namespace tollgate::lab
