// The simulated fleet against one exact limiter.

#include <algorithm>

#include "bench/bench.h"
#include "sim/load.h"

namespace tollgate::bench {

using sim::Spread;

void measure_accuracy(const std::string& filter) {
  struct Case {
    size_t hosts;
    int limit;
    std::string algorithm = "token-bucket";
  };
  fmt::print(
      "| Hosts | Limit | Algorithm | 60 s, least | most | Any 10 s, least | most | Refused at 80% "
      "| Calls a second, most |\n"
      "|--:|--:|---|--:|--:|--:|--:|--:|--:|\n");
  for (const Case& test : std::vector<Case>{{3, 100},
                                            {3, 1000},
                                            {50, 100},
                                            {50, 1000},
                                            {50, 1000, "fixed-window"},
                                            {50, 1000, "sliding-window"},
                                            {1000, 1000}}) {
    const std::string rule = fmt::format("limit: {}/s, algorithm: {}", test.limit, test.algorithm);
    if (fmt::format("{} hosts, {}", test.hosts, rule).find(filter) == std::string::npos) {
      continue;
    }
    std::vector<double> totals;
    std::vector<double> tens;
    uint64_t calls = 0;
    sim::Tally polite;
    for (const Spread spread : {Spread::kEven, Spread::kSkewed, Spread::kMoving}) {
      for (const double overload : {0.8, 2.0, 10.0, 100.0}) {
        sim::Trial trial(test.hosts, rule);
        const sim::Tally tally = trial.run(overload * test.limit, spread, kMinute);
        calls = std::max(calls, trial.fleet.calls / 60);
        const auto [least, most] = tally.ten_second_errors(2 * kSecond);
        if (!filter.empty()) {
          fmt::print("{} x{}: {:+.2f}%, {:+.2f}% to {:+.2f}%, {} calls/s\n",
                     name_of(spread, sim::kSpreadNames), overload, 100 * tally.error(0, kMinute),
                     100 * least, 100 * most, trial.fleet.calls / 60);
        }
        if (overload < 1) {
          polite.offered += tally.exact_passed;
          polite.passed += std::min(tally.passed, tally.exact_passed);
        } else {
          totals.push_back(tally.error(0, kMinute));
          tens.insert(tens.end(), {least, most});
        }
      }
    }
    fmt::print("| {} | {}/s | {} | {:+.2f}% | {:+.2f}% | {:+.1f}% | {:+.1f}% | {} of {} | {} |\n",
               test.hosts, test.limit, test.algorithm, 100 * std::ranges::min(totals),
               100 * std::ranges::max(totals), 100 * std::ranges::min(tens),
               100 * std::ranges::max(tens), polite.offered - polite.passed, polite.offered, calls);
  }
}

}  // namespace tollgate::bench
