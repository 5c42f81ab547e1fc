// What a fleet of 50 hosts at 1M decisions a second costs Redis, beside a script call per request.

#include <algorithm>
#include <cmath>
#include <thread>

#include "bench/bench.h"
#include "fleet/scripts.h"
#include "leases/tuning.h"
#include "sim/load.h"

namespace tollgate::bench {
namespace {

constexpr size_t kHosts = 50;
constexpr double kDecisionsPerSecond = 1e6;
constexpr uint32_t kClients = 10'000'000;
constexpr Nanos kWarmUp = 4 * kSecond;
constexpr Nanos kDuration = kWarmUp + 12 * kSecond;
// The client of this rank offers about twice its limit, and this one 80% of it.
constexpr uint32_t kLastOverloaded = 300;
constexpr uint32_t kFirstPolite = 750;
constexpr uint32_t kWatched = 5000;

struct Call {
  Nanos at;
  size_t host;
  Command command;
};

class Zipf {
 public:
  Zipf() {
    double sum = 0;
    for (double& bound : bounds_) {
      bound = sum += 1.0 / static_cast<double>(&bound - bounds_.data() + 1);
    }
  }
  uint32_t operator()(std::mt19937_64& random) const {
    const double point = std::uniform_real_distribution(0.0, bounds_.back())(random);
    return static_cast<uint32_t>(std::ranges::lower_bound(bounds_, point) - bounds_.begin()) + 1;
  }

 private:
  std::vector<double> bounds_ = std::vector<double>(kClients);
};

std::vector<Call> simulate() {
  sim::Trial trial(kHosts, "limit: 100/s");
  const Nanos start = trial.fleet.now();
  std::vector<Call> calls;
  trial.fleet.on_call = [&](size_t host, const Command& command) {
    calls.push_back({trial.fleet.now() - start, host, command});
  };
  MemoryBed exact(one_rule("limit: 100/s"), size_t{100} * kWatched);
  const Zipf zipf;
  std::mt19937_64 random(1);
  std::vector<sim::Tally> tallies(kWatched);
  for (Nanos elapsed = 0; elapsed < kDuration; elapsed += from_seconds(1 / kDecisionsPerSecond)) {
    trial.fleet.run_until(start + elapsed);
    const uint32_t rank = zipf(random);
    const bool passed = trial.fleet.offer(random() % kHosts, rank);
    if (rank < kWatched) {
      exact.set_time(start + elapsed);
      tallies[rank].add(elapsed, passed, exact.offer(client(rank)) == 1);
    }
  }
  std::vector<double> tens;
  uint64_t outside = 0;
  for (uint32_t rank = 1; rank <= kLastOverloaded; ++rank) {
    const auto [least, most] = tallies[rank].ten_second_errors(2 * kSecond);
    tens.insert(tens.end(), {least, most});
    outside += least < -0.03 || most > 0.02 ? 1 : 0;
  }
  uint64_t offered = 0;
  uint64_t refused = 0;
  for (uint32_t rank = kFirstPolite; rank < kWatched; ++rank) {
    offered += tallies[rank].offered;
    refused += tallies[rank].offered - tallies[rank].passed;
  }
  fmt::print(
      "| Any 10 s of the {} overloaded clients | {:+.1f}% to {:+.1f}%; {} are ever outside +2% and "
      "-3% |\n",
      kLastOverloaded, 100 * std::ranges::min(tens), 100 * std::ranges::max(tens), outside);
  fmt::print("| Refused of clients at 12% to 80% of the limit | {} of {} |\n", refused, offered);
  fmt::print("| Calls and reports a second | {:.0f} and {:.0f} |\n",
             trial.fleet.calls / to_seconds(kDuration),
             trial.fleet.reports / to_seconds(kDuration));
  return calls;
}

// In real time, each host on its own connection, with heartbeats and every host subscribed.
double cores_to_replay(std::vector<Call> calls) {
  pin_to_cpu(1);
  lab::RedisServer redis;
  pin_to_cpu(0);
  const KeyNames names("tollgate", "");
  const std::string sync(redis.call({"SCRIPT", "LOAD", std::string(sync_lua)}).text());
  const std::string heartbeat(redis.call({"SCRIPT", "LOAD", std::string(heartbeat_lua)}).text());
  std::deque<lab::RedisClient> links;
  for (Call& call : calls) {
    call.command[1] = sync;
  }
  for (size_t host = 0; host < 2 * kHosts; ++host) {
    links.emplace_back(redis.endpoint());
  }
  for (size_t host = 0; host < kHosts; ++host) {
    links[kHosts + host].send({{"SUBSCRIBE", names.hot_channel()}});
    for (Nanos at = host * tuning::kHeartbeatEvery / kHosts; at < kDuration;
         at += tuning::kHeartbeatEvery) {
      calls.push_back(
          {at, host, {"EVALSHA", heartbeat, "1", names.hosts(0), std::to_string(host)}});
    }
  }
  std::ranges::sort(calls, {}, &Call::at);
  const Nanos start = monotonic_now();
  std::optional<Nanos> cpu_when_warm;
  size_t turn = 0;
  for (const Call& call : calls) {
    while (monotonic_now() < start + call.at) {
      while (const std::optional<Reply> message = links[kHosts + turn % kHosts].poll()) {
        message->throw_if_error();
      }
      ++turn;
    }
    if (!cpu_when_warm && call.at >= kWarmUp) {
      cpu_when_warm = redis.process().cpu_time();
    }
    links[call.host].send({call.command});
    links[call.host].receive().throw_if_error();
  }
  return to_seconds(redis.process().cpu_time() - cpu_when_warm.value_or(0)) /
         to_seconds(kDuration - kWarmUp);
}

double cores_for_a_call_each() {
  constexpr int kCalls = 400'000;
  pin_to_cpu(1);
  lab::RedisServer redis;
  pin_to_cpu(0);
  const std::string script(redis
                               .call({"SCRIPT", "LOAD",
                                      "local n = redis.call('INCR', KEYS[1]) if n == 1 then "
                                      "redis.call('EXPIRE', KEYS[1], 1) end return n"})
                               .text());
  const Nanos before = redis.process().cpu_time();
  lab::shell(
      fmt::format("redis-benchmark -h {} -p {} -c {} -n {} -r {} EVALSHA {} 1 k:__rand_int__",
                  lab::kServiceAddress, redis.port, kHosts, kCalls, kClients, script));
  return to_seconds(redis.process().cpu_time() - before) / kCalls * kDecisionsPerSecond;
}

}  // namespace

void measure_redis_load() {
  fmt::print("| 50 hosts, 1M decisions/s, 10M clients at 100/s | |\n|---|---|\n");
  const double ours = cores_to_replay(simulate());
  const double theirs = cores_for_a_call_each();
  fmt::print(
      "| Cores of Redis | {:.2f} |\n| Cores for a script call per request | {:.1f} |\n| Ratio | "
      "1/{:.1f} |\n",
      ours, theirs, theirs / ours);
}

}  // namespace tollgate::bench
