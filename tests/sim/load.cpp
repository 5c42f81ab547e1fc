#include "sim/load.h"

namespace tollgate::sim {
namespace {

constexpr Nanos kStep = 100 * kMillisecond;

}  // namespace

size_t pick_host(Spread spread, size_t hosts, Nanos elapsed, std::mt19937_64& random) {
  if (spread == Spread::kEven || (spread != Spread::kOneHost && random() % 10 == 0)) {
    return random() % hosts;
  }
  return spread == Spread::kMoving ? elapsed / (3 * kSecond) % hosts : 0;
}

void Tally::add(Nanos elapsed, bool fleet_passes, bool exact_passes) {
  steps_.resize(elapsed / kStep + 1);
  steps_.back()[0] += fleet_passes ? 1 : 0;
  steps_.back()[1] += exact_passes ? 1 : 0;
  ++offered;
  passed += fleet_passes ? 1 : 0;
  exact_passed += exact_passes ? 1 : 0;
}

double Tally::error(Nanos from, Nanos to) const {
  double fleet = 0;
  double exact = 0;
  for (size_t step = from / kStep; step < std::min(to / kStep, steps_.size()); ++step) {
    fleet += steps_[step][0];
    exact += steps_[step][1];
  }
  return fleet / exact - 1;
}

std::pair<double, double> Tally::ten_second_errors(Nanos from) const {
  std::pair<double, double> range = {1e9, -1e9};
  for (; from + 10 * kSecond <= steps_.size() * kStep; from += kStep) {
    const double excess = error(from, from + 10 * kSecond);
    range = {std::min(range.first, excess), std::max(range.second, excess)};
  }
  return range;
}

Trial::Trial(size_t hosts, const std::string& rule_fields, Network network, uint64_t seed)
    : fleet(hosts, one_rule(rule_fields), network, seed),
      exact(one_rule(rule_fields)),
      hosts_(hosts),
      random_(seed) {}

Tally Trial::run(double rate, Spread spread, Nanos duration) {
  const Nanos start = fleet.now();
  std::exponential_distribution<double> gap(rate);
  Tally tally;
  for (Nanos elapsed = 0;
       (elapsed += from_seconds(spread == Spread::kInTurn ? 1 / rate : gap(random_))) < duration;) {
    fleet.run_until(start + elapsed);
    exact.set_time(fleet.now());
    const size_t host = spread == Spread::kInTurn ? tally.offered % hosts_
                                                  : pick_host(spread, hosts_, elapsed, random_);
    tally.add(elapsed, fleet.offer(host, 1), exact.offer(client(1)) == 1);
  }
  fleet.run_until(start + duration);
  return tally;
}

}  // namespace tollgate::sim
