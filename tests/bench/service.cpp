// What a decision of the check service costs, by itself and through nginx, and how long it takes.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>

#include <boost/algorithm/string/replace.hpp>
#include <deque>

#include "base/files.h"
#include "bench/bench.h"
#include "bench/peers.h"
#include "bench/wrk.h"
#include "lab/sockets.h"
#include "web/poller.h"

namespace tollgate::bench {
namespace {

constexpr uint32_t kKeys = 10'000;

// A second's worth, from when each request was due, so that a stall counts against all that it
// delays.
void add_delays(double per_second, const lab::Machine& machine, uint16_t port,
                std::vector<Nanos>& delays) {
  constexpr size_t kConnections = 64;
  const auto count = static_cast<size_t>(per_second);
  const lab::Poller poller;
  std::vector<Fd> sockets;
  std::vector<std::deque<Nanos>> due(kConnections);
  while (sockets.size() < kConnections) {
    const int on = 1;
    const Fd& socket =
        sockets.emplace_back(lab::connect_within(1000, machine.gateway, machine.address, port));
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    poller.watch(socket, sockets.size() - 1);
  }
  const size_t wanted = delays.size() + count;
  const Nanos start = monotonic_now();
  for (size_t sent = 0; delays.size() < wanted;) {
    if (monotonic_now() > start + kMinute) {
      throw Error("port {} stopped answering", port);
    }

    if (const Nanos time = start + from_seconds(static_cast<double>(sent) / per_second);
        sent < count && time <= monotonic_now()) {
      std::string request =
          fmt::format("GET /check/v1/items HTTP/1.1\r\nHost: a\r\nX-API-Key: key-{}\r\n\r\n",
                      10'000'000 + sent % kKeys);
      lab::write_some(sockets[sent % kConnections], request);
      due[sent++ % kConnections].push_back(time);
    }
    poller.poll(
        [&](uint64_t id) {
          std::string answers;
          lab::read_all(sockets[id], answers);
          for (size_t at = 0; (at = answers.find("HTTP/1.1 ", at)) != std::string::npos;
               ++at, due[id].pop_front()) {
            delays.push_back(monotonic_now() - due[id].front());
          }
        },
        0);
    ::sched_yield();  // to the NAPI thread that shares this CPU
  }
}

double p99_of(std::vector<Nanos> delays) {
  std::ranges::sort(delays);
  return static_cast<double>(delays.at(delays.size() * 99 / 100)) / kMicrosecond;
}

// The shipped configuration, making the same content as the peer's does.
lab::WebServer start_nginx(const lab::Machine& machine) {
  const lab::Inside inside(machine.netns);
  return lab::WebServer::nginx(
      8000,
      boost::replace_all_copy(read_file(TOLLGATE_SOURCE "/deploy/nginx/tollgate.conf", 1 << 20),
                              "proxy_pass http://127.0.0.1:8080;", "empty_gif;"));
}

void time_verdict(bool refused) {
  const Peers peers(refused);
  lab::RedisServer redis;
  lab::Node node;
  node.start(
      fmt::format(
          "rules: [{{name: api, match: {{path: /v1/}}, key: 'header:X-API-Key', limit: {}}}]",
          refused ? "1/day" : "1M/s"),
      {"--check", "0.0.0.0:8429", "--redis", "unix://" + redis.socket_path()});
  node.await_fleet(1);
  const lab::WebServer nginx = start_nginx(node);
  Sides sides(node);
  for (const lab::Process* process : {&node.daemon(), &redis.process(), &nginx.process()}) {
    sides.add(process->pid());
  }
  const std::string service = fmt::format("http://{}:8429", node.address);
  const std::string gateway = fmt::format("http://{}:8000", node.address);
  const Workload through_a_proxy{.keys = kKeys};
  const Workload asking{.keys = kKeys, .path = "/check/v1/items"};
  run_wrk(peers.url(Peers::kLuaAndRedis), through_a_proxy, true);
  run_wrk(service, asking, true);
  const std::vector<double> us =
      medians(7, {[&] {
                    return cost_per_request(peers.sides, peers.url(Peers::kLuaAndRedis),
                                            through_a_proxy, refused);
                  },
                  [&] { return cost_per_request(sides, service, asking, refused); },
                  [&] { return cost_per_request(sides, gateway, through_a_proxy, refused); }});
  const double peak = 1e6 / us[1];
  std::vector<Nanos> ours;
  std::vector<Nanos> control;
  for (int second = 0; second < 10; ++second) {
    add_delays(peak / 2, node, 8429, ours);
    add_delays(peak / 2, peers.machine, Peers::kBare, control);
  }
  fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} | {:.1f} | {:.2f} | {:.0f} | {:.0f} | {:.0f} |\n",
             refused ? "refused" : "allowed", us[0], us[1], us[1] / us[0], us[2], us[2] / us[0],
             peak / 2, p99_of(ours), p99_of(control));
}

}  // namespace

void time_service() {
  fmt::print(
      "| µs of the host's CPU | nginx, Lua, Redis | Service | Ratio | With nginx | Ratio | Half of "
      "peak, a second | p99 there, µs | For nginx alone |\n"
      "|---|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  time_verdict(false);
  time_verdict(true);
}

}  // namespace tollgate::bench
