// Three hosts with nginx behind HAProxy, in namespaces: a polite API key and an abusive one, and
// then a packet flood.
// Usage: demo [SECONDS]

#include <csignal>
#include <deque>

#include "lab/node.h"
#include "lab/redis_server.h"
#include "lab/traffic.h"
#include "rules/quantity.h"
#include "web/api_user.h"
#include "web/servers.h"

namespace tollgate {
namespace {

constexpr size_t kHosts = 3;
constexpr double kRequestLimit = 100;
constexpr double kPacketLimit = 1000;
constexpr const char* kRules = R"(trusted_proxies: [198.18.0.0/15]
rules:
  - name: api
    match: {port: 8080, path: /v1/}
    key: header:X-API-Key
    limit: 100/s
  - name: flood
    count: packets
    match: {protocol: udp, port: 9000}
    key: ip
    limit: 1000/s
)";

volatile std::sig_atomic_t interrupted = 0;

struct Second {
  uint64_t polite_sent;
  uint64_t polite_passed;
  uint64_t abusive_sent;
  uint64_t abusive_passed;
};

void chart(unsigned seconds, double limit, const std::function<Second()>& next_second) {
  constexpr size_t kColumnsAtLimit = 20;
  fmt::print("{:>15}{:>19}\n{:>3}{:>8}{:>8}{:>10}{:>8}{:>8}\n", "polite", "abusive", "s", "sent",
             "passed", "sent", "passed", "limit");
  for (unsigned second = 1; second <= seconds && interrupted == 0; ++second) {
    const Second counts = next_second();
    std::string bar(static_cast<size_t>(std::lround(static_cast<double>(counts.abusive_passed) /
                                                    limit * kColumnsAtLimit)),
                    '#');
    bar.resize(std::max(bar.size(), kColumnsAtLimit + 1), ' ');
    bar[kColumnsAtLimit] = '|';
    fmt::print("{:>3}{:>8}{:>8}{:>10}{:>8}{:>8}  {}\n", second, counts.polite_sent,
               counts.polite_passed, counts.abusive_sent, counts.abusive_passed, limit, bar);
    std::ignore = std::fflush(stdout);
  }
}

void show_requests(const std::vector<const lab::Machine*>& machines, unsigned seconds) {
  std::vector<lab::WebServer> servers;
  servers.reserve(machines.size());
  for (const lab::Machine* machine : machines) {
    servers.push_back(lab::nginx_api(*machine));
  }
  const lab::WebServer balancer = lab::haproxy_balancer(machines);
  lab::ApiUser polite("polite-key", 0.8 * kRequestLimit);
  lab::ApiUser abusive("abusive-key", 10 * kRequestLimit);
  fmt::print(
      "Two API keys call HAProxy, which pools connections to an unmodified nginx on each host.\n"
      "The first second has the burst too.\n\n");
  chart(seconds, kRequestLimit, [&] {
    lab::ApiUser::run_for(kSecond, {&polite, &abusive});
    return Second{polite.sent, polite.served, abusive.sent, abusive.served};
  });
  fmt::print("\nThe abusive key's last refusal, made in XDP and never seen by nginx:\n\n{}\n",
             abusive.last_refusal);
}

void show_packets(const std::vector<const lab::Machine*>& machines, unsigned seconds) {
  lab::Traffic traffic(machines, 9000);
  const auto& polite = traffic.add_client(0.8 * kPacketLimit);
  const auto& flooder = traffic.add_client(10 * kPacketLimit);
  fmt::print("Two addresses spread UDP packets over the same hosts.\n\n");
  chart(seconds, kPacketLimit, [&] {
    traffic.reset_counts();
    traffic.run_for(kSecond);
    return Second{polite.sent, polite.delivered, flooder.sent, flooder.delivered};
  });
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
  for (const auto& part : {show_requests, show_packets}) {
    if (interrupted == 0) {
      part(machines, seconds);
    }
  }
  if (interrupted == 0) {
    fmt::print("\n$ tollgate status\n{}", nodes[0].cli({"status"}).out);
  }
}

}  // namespace
}  // namespace tollgate

int main(int argc, char** argv) try {
  std::ignore = std::signal(SIGINT, [](int) { tollgate::interrupted = 1; });
  tollgate::show(argc > 1 ? tollgate::parse_number(argv[1], "number of seconds", 1, 300) : 6);
  fmt::print("\nThe hosts, their pins and Redis are gone.\n");
  return 0;
} catch (const std::exception& error) {
  std::ignore =
      std::fprintf(stderr, "demo: %s\n", tollgate::interrupted != 0 ? "interrupted" : error.what());
  return 1;
}
