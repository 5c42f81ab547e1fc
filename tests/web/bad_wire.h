// Carries TCP between two machines, losing, duplicating and reordering it in both directions.
#pragma once

#include <map>
#include <thread>

#include "base/time.h"
#include "lab/dice.h"
#include "lab/network.h"

namespace tollgate::lab {

class BadWire {
 public:
  // The share of packets that meets each mishap moves between 0 and `worst` as time goes on.
  BadWire(const Machine& one, const Machine& other, double worst, uint64_t seed);

 private:
  void run(const std::stop_token& stop);
  void carry_from(size_t side);
  [[nodiscard]] bool mishap();

  std::array<Fd, 2> sockets_;
  std::array<std::string, 2> link_addresses_;
  std::multimap<Nanos, std::pair<size_t, std::string>> delayed_;
  Dice dice_;
  double worst_;
  double share_ = 0;
  uint64_t carried_ = 0;
  std::jthread thread_;
};

}  // namespace tollgate::lab
