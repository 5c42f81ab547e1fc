#include "bench/bench.h"

#include <bpf/bpf.h>
#include <sched.h>

#include <algorithm>
#include <cstring>

#include "fleet/key_names.h"
#include "lab/references.h"

namespace tollgate::bench {

void pin_to_cpu(int cpu) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  check(::sched_setaffinity(0, sizeof(cpus), &cpus), "run on CPU {}", cpu);
}

void use_every_cpu() {
  cpu_set_t cpus;
  std::memset(&cpus, 0xff, sizeof(cpus));
  check(::sched_setaffinity(0, sizeof(cpus), &cpus), "run on every CPU");
}

std::vector<double> compare(int rounds, const std::vector<std::function<double()>>& contenders) {
  std::vector<std::vector<double>> samples(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      const double value = contenders[i]();
      samples[i].push_back(i == 0 ? value : value - samples[0].back());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& values : samples) {
    std::ranges::sort(values);
    medians.push_back(values[values.size() / 2]);
  }
  return medians;
}

std::vector<double> medians(int rounds, const std::vector<std::function<double()>>& contenders) {
  std::vector<std::function<double()>> after_nothing = {[] { return 0.0; }};
  after_nothing.insert(after_nothing.end(), contenders.begin(), contenders.end());
  const std::vector<double> figures = compare(rounds, after_nothing);
  return {figures.begin() + 1, figures.end()};
}

Fd attach_pass_only(const lab::Machine& machine, XdpMode mode) {
  const lab::Inside inside(machine.netns);
  return lab::References().pass_all_on("eth0", mode);
}

std::string in_words(uint64_t count) {
  if (count % 1'000'000 == 0) {
    return fmt::format("{}M", count / 1'000'000);
  }
  return count % 1000 == 0 ? fmt::format("{}k", count / 1000) : std::to_string(count);
}

Subject::Subject(const std::string& rules, size_t max_keys, const std::string& xdp_mode) {
  pin_to_cpu(1);
  redis_ = std::make_unique<lab::RedisServer>();
  node_ = std::make_unique<lab::Node>();
  // Over its Unix socket, so that the link to Redis does not cross the interface under test.
  node_->start(rules, {"-i", "eth0", "--xdp-mode", xdp_mode, "--max-keys", std::to_string(max_keys),
                       "--redis", "unix://" + redis_->socket_path()});
  // Two more hosts that never speak: the size of the fleet decides how soon a key is reported.
  redis_->call({"ZADD", KeyNames("tollgate", "").hosts(0), "1e12", "second", "1e12", "third"});
  node_->await_fleet(3);
  pin_to_cpu(0);
  link_ = node_->link();
  program_ = node_->program();
}

void Subject::swap_in(int program) const {
  check(bpf_link_update(link_.get(), program, nullptr), "swap the program");
}

double Subject::decisions(const char* verdict) const {
  return std::stod(node_->status(fmt::format("/rules/0/{}", verdict)));
}

}  // namespace tollgate::bench
