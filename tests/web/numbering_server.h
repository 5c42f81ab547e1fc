// Answers numbered requests on port 8080, and keeps a log of how often it served each.
#pragma once

#include <thread>
#include <vector>

#include "lab/network.h"

namespace tollgate::lab {

class NumberingServer {
 public:
  NumberingServer(const Machine& machine, uint64_t requests);

  // Stops it. A request that it could not read, or whose number is too high, is logged last.
  std::vector<uint8_t> take_log();

 private:
  void run(const std::stop_token& stop);

  Fd listener_;
  std::vector<uint8_t> log_;
  std::jthread thread_;
};

}  // namespace tollgate::lab
