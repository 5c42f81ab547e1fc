#include "e2e/fleet.h"

namespace tollgate {
namespace {

TEST(ThreeHosts, ShareOneLimitAndOthersLoseNothing) {
  lab::RedisServer redis;
  const Fleet fleet(3, one_rule("limit: 1000/s"), {"--redis", redis.url()});
  lab::Traffic traffic(fleet.machines, 53);
  const auto& flooder = traffic.add_client(10'000);
  const auto& polite = traffic.add_client(800);
  traffic.run_for(10 * kSecond);
  const double expected = 1000 + static_cast<double>(flooder.sent) / 10;
  fmt::print("the flood got {} of {:.0f}\n", flooder.delivered, expected);
  EXPECT_NEAR(flooder.delivered, expected, 0.03 * expected);
  EXPECT_EQ(polite.delivered, polite.sent);
  for (int newcomer = 0; newcomer < 20; ++newcomer) {
    auto& client = traffic.add_client(0);
    traffic.send(client, 1000);
    EXPECT_EQ(client.delivered, 1000);
  }
  const Reply keys = redis.call({"KEYS", "*:b:*"});
  ASSERT_GT(keys.size(), 0);
  for (size_t i = 0; i < keys.size(); ++i) {
    EXPECT_NE(redis.call({"PTTL", std::string(keys.at(i).text())}).integer(), -1);
  }
}

TEST(ThreeHosts, AHostRuleNeverTouchesRedis) {
  lab::RedisServer redis;
  const Fleet fleet(3, one_rule("limit: 10/hour, scope: host"), {"--redis", redis.url()});
  lab::Traffic traffic(fleet.machines, 53);
  const auto& client = traffic.add_client(1000);
  traffic.run_for(300 * kMillisecond);
  EXPECT_EQ(client.delivered, 30);
  EXPECT_EQ(redis.call({"KEYS", "*:b:*"}).size(), 0);
}

TEST(ThreeHosts, FollowEachPolicyWithRedisKilledAndShareAgainOnItsReturn) {
  lab::RedisServer redis;
  const Fleet fleet(3, R"(rules:
- {name: local, count: packets, match: {port: 53, source: [198.19.1.1, 198.19.1.2]}, limit: 500/s}
- {name: open, count: packets, match: {port: 53, source: 198.19.1.3}, limit: 500/s, on_store_failure: open}
- {name: closed, count: packets, match: {port: 53, source: 198.19.1.4}, limit: 500/s, on_store_failure: closed})",
                    {"--redis", redis.url()});
  lab::Traffic traffic(fleet.machines, 53);
  const auto& polite = traffic.add_client(400);
  const std::array floods = {&traffic.add_client(5000), &traffic.add_client(5000),
                             &traffic.add_client(5000)};
  traffic.run_for(kSecond / 2);
  traffic.run_during([&] {
    redis.kill();
    fleet.await_failing();
  });
  traffic.run_for(kSecond / 2);
  EXPECT_EQ(polite.delivered, polite.sent);

  traffic.reset_counts();
  traffic.run_for(2 * kSecond);
  EXPECT_NEAR(granted_rate(*floods[0]), 3 * 500, 100);
  EXPECT_EQ(floods[1]->delivered, floods[1]->sent);
  EXPECT_EQ(floods[2]->delivered, 0);
  EXPECT_EQ(fleet.nodes[0].metric("tollgate_store_up"), 0);
  EXPECT_THAT(fleet.nodes[0].cli({"status"}).out, HasSubstr("FAILING"));

  redis.start();
  traffic.run_for(2 * kSecond);
  EXPECT_EQ(polite.delivered, polite.sent);
  traffic.reset_counts();
  traffic.run_for(2 * kSecond);
  EXPECT_EQ(polite.delivered, polite.sent);
  for (const auto* flood : floods) {
    EXPECT_NEAR(granted_rate(*flood), 500, 50);
  }
}

TEST(ThreeHosts, ADeadDaemonsHostLimitsAloneAndRejoinsWithoutAFreshBucket) {
  lab::RedisServer redis;
  Fleet fleet(3, one_rule("limit: 500/s"), {"--redis", redis.url()});
  lab::Traffic traffic(fleet.machines, 53);
  const auto& flooder = traffic.add_client(5000);
  const auto& polite = traffic.add_client(400);
  traffic.run_for(kSecond / 2);
  fleet.nodes[0].stop(SIGKILL);
  traffic.run_for(kSecond);
  traffic.reset_counts();
  traffic.run_for(2 * kSecond);
  EXPECT_NEAR(granted_rate(flooder), 2 * 500, 150);
  traffic.run_during([&] { fleet.nodes[0].restart(); });
  EXPECT_EQ(polite.delivered, polite.sent);
  traffic.reset_counts();
  traffic.run_for(2 * kSecond);
  EXPECT_NEAR(granted_rate(flooder), 500, 75);
  EXPECT_EQ(polite.delivered, polite.sent);
}

}  // namespace
}  // namespace tollgate
