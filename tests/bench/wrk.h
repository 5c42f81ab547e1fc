// Load from wrk on 64 connections, and what it costs the server.
#pragma once

#include "bench/sides.h"

namespace tollgate::bench {

struct Workload {
  uint32_t keys = 1;
  size_t head_bytes = 0;  // at least
  bool key_is_last = false;
  std::string path = "/v1/items";
};

struct Run {
  double requests = 0;
  double refused = 0;
};

// For a second, with keys at random, or else until each key has been sent once.
Run run_wrk(const std::string& url, const Workload& workload, bool each_key_once = false);

// Microseconds of the server's CPU for each request. Throws unless the verdicts are as expected.
double cost_per_request(const Sides& sides, const std::string& url, const Workload& workload,
                        bool refused);

}  // namespace tollgate::bench
