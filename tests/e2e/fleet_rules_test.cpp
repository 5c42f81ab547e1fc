// Rules that live in Redis.

#include <thread>

#include "base/files.h"
#include "e2e/fleet.h"

namespace tollgate {
namespace {

class FleetRules : public testing::Test {
 protected:
  void expect_everywhere(const std::string& limit) const {
    for (const lab::Node& node : fleet.nodes) {
      EXPECT_TRUE(lab::eventually([&] { return node.status("/rules/0/limit") == limit; }))
          << node.status("");
    }
  }

  lab::RedisServer redis;
  Fleet fleet{3, one_rule("limit: 1/day"), {"--redis", "unix://" + redis.socket_path()}};
};

TEST_F(FleetRules, AChangeReachesEveryHostAndAnOldFileDoesNotUndoIt) {
  EXPECT_EQ(fleet.nodes[0].apply(one_rule("limit: 2/day")).code, 0);
  expect_everywhere("2/day");
  fleet.nodes[1].restart();
  fleet.nodes[2].daemon().signal(SIGHUP);
  lab::Node& newcomer = fleet.nodes.emplace_back();
  newcomer.start(one_rule("limit: 1/day"), {"--redis", redis.url()});
  expect_everywhere("2/day");
  EXPECT_EQ(newcomer.metric("tollgate_rules_file_differs"), 1);
  EXPECT_THAT(newcomer.cli({"status"}).out, HasSubstr("`version: 2` and SIGHUP"));
  EXPECT_THAT(newcomer.daemon().err(), HasSubstr("is not what is in force"));

  replace_file(newcomer.rules_file, "version: 2\n" + one_rule("limit: 3/day"));
  newcomer.daemon().signal(SIGHUP);
  expect_everywhere("3/day");
  EXPECT_EQ(newcomer.metric("tollgate_rules_file_differs"), 0);
}

TEST_F(FleetRules, AHostStartsWithoutRedisAndAnEmptiedOneGetsTheHighestVersionBack) {
  fleet.nodes[0].stop(SIGTERM);
  EXPECT_EQ(fleet.nodes[1].apply(one_rule("limit: 2/day")).code, 0);
  fleet.nodes[2].stop(SIGTERM);
  redis.kill();
  EXPECT_THAT(fleet.nodes[1].apply(one_rule("limit: 9/day")).err,
              HasSubstr("cannot store the fleet's rules"));
  fleet.nodes[1].restart();
  EXPECT_EQ(fleet.nodes[1].status("/rules/0/limit"), "2/day");
  fleet.nodes[1].stop(SIGTERM);
  redis.start();
  for (lab::Node& node : fleet.nodes) {
    node.restart();
  }
  expect_everywhere("2/day");
}

TEST_F(FleetRules, OfTwoEditsAtOnceNeitherIsLostInSilence) {
  redis.process().signal(SIGSTOP);
  std::deque<lab::Process> edits;
  for (const size_t host : {0, 1}) {
    const lab::Node& node = fleet.nodes[host];
    replace_file(node.dir / "edit.yaml", one_rule(fmt::format("limit: {}/hour", host + 1)));
    edits.emplace_back(std::vector<std::string>{
        TOLLGATE_PROGRAM, "rules", "apply", node.dir / "edit.yaml", "--state-dir", node.state_dir});
  }
  // Nothing outside shows that both daemons have taken their edits and wait for Redis.
  std::this_thread::sleep_for(std::chrono::milliseconds(400));
  redis.process().signal(SIGCONT);
  ASSERT_EQ(edits[0].wait() + edits[1].wait(), 1);
  const size_t loser = edits[0].wait() == 1 ? 0 : 1;
  EXPECT_THAT(edits[loser].err(), HasSubstr("someone else has just changed"));
  expect_everywhere(loser == 0 ? "2/hour" : "1/hour");
}

TEST_F(FleetRules, ThatThisVersionCannotReadLeaveTheOldOnes) {
  redis.call({"HSET", "tollgate:1:rules:{00}", "version", "7", "digest", "new", "text",
              "rules: []\nnovelty: 1"});
  EXPECT_TRUE(lab::eventually([&] { return fleet.nodes[0].status("/rules_error") != "null"; }));
  EXPECT_THAT(fleet.nodes[0].status("/rules_error"), HasSubstr("novelty"));
  expect_everywhere("1/day");
}

TEST_F(FleetRules, AStrictRuleLetsExactlyItsLimitConnect) {
  ASSERT_EQ(fleet.nodes[0].apply(one_rule("count: connections, limit: 5/min, strict: true")).code,
            0);
  expect_everywhere("5/min");
  std::vector<Fd> listeners;
  for (const lab::Node& node : fleet.nodes) {
    const lab::Inside inside(node.netns);
    listeners.push_back(lab::listening_socket(node.address, 53));
  }
  std::atomic<int> connected = 0;
  {
    std::vector<std::jthread> clients;
    clients.reserve(12);
    for (size_t i = 0; i < 12; ++i) {
      clients.emplace_back([&, i] {
        connected +=
            lab::connect_within(3500, lab::client_address(1), fleet.nodes[i % 3].address, 53) ? 1
                                                                                              : 0;
      });
    }
  }
  EXPECT_EQ(connected, 5);
}

}  // namespace
}  // namespace tollgate
