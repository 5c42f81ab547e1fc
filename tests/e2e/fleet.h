// Real daemons that share a real Redis.
#pragma once

#include <deque>

#include "lab/node.h"
#include "lab/redis_server.h"
#include "lab/traffic.h"
#include "support/bed.h"
#include "support/testing.h"

namespace tollgate {

class Fleet {
 public:
  Fleet(size_t hosts, const std::string& rules, std::vector<std::string> arguments) : nodes(hosts) {
    arguments.insert(arguments.end(), {"-i", "eth0", "--max-keys", "10k"});
    for (lab::Node& node : nodes) {
      node.start(rules, arguments);
      machines.push_back(&node);
    }
    await_sharing();
  }

  void await_sharing() const {
    for (const lab::Node& node : nodes) {
      node.await_fleet(nodes.size());
    }
  }

  void await_failing() const {
    for (const lab::Node& node : nodes) {
      EXPECT_TRUE(
          lab::eventually([&] { return std::stod(node.status("/redis/failing_seconds")) > 0; }));
    }
  }

  std::deque<lab::Node> nodes;
  std::vector<const lab::Machine*> machines;
};

// What a client is granted each second, by the sender's clock, which stands still if it stalls.
inline double granted_rate(const lab::Traffic::Client& client) {
  return client.rate * static_cast<double>(client.delivered) / static_cast<double>(client.sent);
}

}  // namespace tollgate
