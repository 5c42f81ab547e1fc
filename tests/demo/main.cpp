// Three hosts and a Redis in namespaces, a polite client and a flooding one.
// Usage: demo [SECONDS]

#include <csignal>
#include <deque>

#include "lab/node.h"
#include "lab/redis_server.h"
#include "lab/traffic.h"
#include "rules/quantity.h"

namespace tollgate {
namespace {

constexpr size_t kHosts = 3;
constexpr double kLimit = 1000;
constexpr const char* kRules = R"(rules:
  - name: flood
    count: packets
    match: {protocol: udp, port: 9000}
    key: ip
    limit: 1000/s
)";

volatile std::sig_atomic_t interrupted = 0;

std::string bar(double per_second) {
  constexpr double kColumnsAtLimit = 20;
  std::string text(static_cast<size_t>(std::lround(per_second / kLimit * kColumnsAtLimit)), '#');
  text.resize(std::max(text.size(), size_t{21}), ' ');
  text[20] = '|';
  return text;
}

void show(unsigned seconds) {
  lab::isolate();
  fmt::print("Starting Redis and {} hosts, each in a network namespace, with these rules:\n\n{}\n",
             kHosts, kRules);
  lab::RedisServer redis;
  std::deque<lab::Node> nodes(kHosts);
  std::vector<const lab::Machine*> machines;
  for (lab::Node& node : nodes) {
    node.start(kRules, {"--interface", "eth0", "--redis", redis.url()});
    machines.push_back(&node);
  }
  for (const lab::Node& node : nodes) {
    node.await_fleet(kHosts);
  }
  lab::Traffic traffic(machines, 9000);
  const auto& polite = traffic.add_client(0.8 * kLimit);
  const auto& flooder = traffic.add_client(10 * kLimit);

  fmt::print(
      "Both clients spread their packets over all hosts. The first second has the burst too.\n\n");
  fmt::print("{:>13}{:>22}\n", "polite", "flooding");
  fmt::print("{:>3}{:>8}{:>8}{:>10}{:>8}{:>8}\n", "s", "sent", "got", "sent", "got", "limit");
  for (unsigned second = 1; second <= seconds && interrupted == 0; ++second) {
    traffic.reset_counts();
    traffic.run_for(kSecond);
    fmt::print("{:>3}{:>8}{:>8}{:>10}{:>8}{:>8}  {}\n", second, polite.sent, polite.delivered,
               flooder.sent, flooder.delivered, kLimit,
               bar(static_cast<double>(flooder.delivered)));
    std::ignore = std::fflush(stdout);
  }
  if (interrupted == 0) {
    fmt::print("\n$ tollgate status\n{}", nodes[0].cli({"status"}).out);
  }
}

}  // namespace
}  // namespace tollgate

int main(int argc, char** argv) try {
  std::ignore = std::signal(SIGINT, [](int) { tollgate::interrupted = 1; });
  tollgate::show(argc > 1 ? tollgate::parse_number(argv[1], "number of seconds", 1, 300) : 10);
  fmt::print("\nThe hosts, their pins and Redis are gone.\n");
  return 0;
} catch (const std::exception& error) {
  std::ignore =
      std::fprintf(stderr, "demo: %s\n", tollgate::interrupted != 0 ? "interrupted" : error.what());
  return 1;
}
