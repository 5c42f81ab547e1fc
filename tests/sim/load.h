// One client's traffic, given to a simulated fleet and to one exact limiter alike.
#pragma once

#include "sim/simulator.h"

namespace tollgate::sim {

enum class Spread : uint8_t {
  kEven,
  kSkewed,  // nine tenths on one host
  kMoving,  // the same, on another host every three seconds
  kOneHost,
  kInTurn,  // at even intervals and not at random, as lab::Traffic sends
};
constexpr std::array<std::string_view, 5> kSpreadNames = {"even", "skewed", "moving", "one host",
                                                          "in turn"};

size_t pick_host(Spread spread, size_t hosts, Nanos elapsed, std::mt19937_64& random);

// What passed in each tenth of a second.
class Tally {
 public:
  void add(Nanos elapsed, bool fleet_passed, bool exact_passed);
  // The fleet's excess over the exact limiter, as a share of the latter.
  [[nodiscard]] double error(Nanos from, Nanos to) const;
  // The least and the greatest over any ten seconds from `from` on.
  [[nodiscard]] std::pair<double, double> ten_second_errors(Nanos from) const;

  uint64_t offered = 0;
  uint64_t passed = 0;
  uint64_t exact_passed = 0;

 private:
  std::vector<std::array<double, 2>> steps_;
};

class Trial {
 public:
  Trial(size_t hosts, const std::string& rule_fields, Network network = {}, uint64_t seed = 1);

  // Requests arrive at random times, `rate` a second on average.
  Tally run(double rate, Spread spread, Nanos duration);
  void rest(Nanos duration) { fleet.run_until(fleet.now() + duration); }

  Simulator fleet;
  MemoryBed exact;

 private:
  size_t hosts_;
  std::mt19937_64 random_;
};

}  // namespace tollgate::sim
