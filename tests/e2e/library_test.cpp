// The library, attached to real daemons.

#include <thread>

#include "e2e/gateway.h"
#include "lab/redis_server.h"
#include "library/handover.h"
#include "tollgate/limiter.hpp"
#include "web/servers.h"

namespace tollgate {
namespace {

using Attached = Gateway;
using Arguments = std::vector<std::string>;

std::string limited_to(const std::string& limit) {
  return fmt::format(
      "rules: [{{name: api, match: {{port: 8080}}, at: [nic, check], key: 'header:X-API-Key', "
      "limit: {}}}]",
      limit);
}

int allowed_of(int count, const std::function<bool()>& ask) {
  int allowed = 0;
  while (count-- > 0) {
    allowed += ask() ? 1 : 0;
  }
  return allowed;
}

TEST_F(Attached, OneKeyHasOneLimitThroughTheNicTheServiceAndTheLibraryAtOnce) {
  start(limited_to("600/366days"), {"-i", "eth0"});
  const lab::WebServer api = lab::nginx_api(node);
  const Limiter limiter = Limiter::attach(node.state_dir);
  std::array<int, 4> allowed{};
  const std::array<std::function<bool()>, 4> entries = {
      [&] {
        return status_of(exchange(lab::connect_within(5000, node.gateway, node.address, 8080),
                                  "GET / HTTP/1.1\r\nHost: a\r\nX-API-Key: k\r\n\r\n")) == "200";
      },
      [&] { return status_of(ask("X-API-Key: k")) == "200"; },
      [&] { return allow(R"({"rule": "api", "key": "k"})").find("true") != std::string::npos; },
      [&] {
        std::this_thread::sleep_for(to_duration(100 * kMicrosecond));
        return limiter.allow("k", "api").allowed;
      }};
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < entries.size(); ++i) {
    allowed.at(i) = allowed_of(10, entries.at(i));
    threads.emplace_back([&, i] { allowed.at(i) += allowed_of(400, entries.at(i)); });
  }
  threads.clear();
  EXPECT_EQ(std::reduce(allowed.begin(), allowed.end()), 600);
  EXPECT_TRUE(std::ranges::none_of(entries, [](const auto& entry) { return entry(); }));
  EXPECT_EQ(node.status("/rules/0/allowed"), "600");
  EXPECT_EQ(node.status("/rules/0/limited"), "1044");
}

TEST_F(Attached, FollowsEditsPausesAndDaemonsThatComeAndGo) {
  for (const Arguments& arguments : {Arguments{}, Arguments{"-i", "eth0"}}) {
    const Limiter limiter = Limiter::attach(node.state_dir);
    const auto allows = [&] { return limiter.allow("k", "api").allowed; };
    EXPECT_EQ(allowed_of(5, allows), 5);
    node.start(limited_to("2/day"), arguments);
    ASSERT_TRUE(lab::eventually([&] { return limiter.peek("k", "api").reason == Reason::kLimit; }));
    EXPECT_EQ(allowed_of(5, allows), 2);
    ASSERT_EQ(node.apply(limited_to("3/day")).code, 0);
    EXPECT_EQ(allowed_of(5, allows), 1);
    ASSERT_EQ(node.cli({"pause"}).code, 0);
    EXPECT_EQ(allowed_of(5, allows), 5);
    ASSERT_EQ(node.cli({"resume"}).code, 0);

    node.stop(SIGKILL);
    EXPECT_EQ(allowed_of(5, allows), 0);
    EXPECT_EQ(limiter.allow("other", "api").remaining, 2);
    ASSERT_EQ(node.cli({"pause"}).code, 0);
    EXPECT_EQ(allowed_of(5, allows), 5);
    ASSERT_EQ(node.cli({"resume"}).code, 0);
    Arguments resized = arguments;
    resized.insert(resized.end(), {"--max-keys", "5000"});
    node.start(limited_to("4/day"), resized);
    ASSERT_TRUE(lab::eventually(
        [&] { return limiter.peek("new", "api").remaining == 4 && limiter.is_current(); }));
    // Buckets in the kernel outlast the daemon, and those in its own memory do not.
    EXPECT_TRUE(lab::eventually(
        [&] { return limiter.peek("k", "api").remaining == (arguments.empty() ? 4 : 1); }));
    allowed_of(5, allows);
    ASSERT_EQ(node.cli({"detach"}).code, 0);
    EXPECT_EQ(allowed_of(5, allows), 5);
  }
}

TEST_F(Attached, AFleetHoldsTheLibrarysCallersToOneLimit) {
  lab::RedisServer redis;
  lab::Node other;
  const std::string rules =
      "rules: [{name: api, key: bearer, limit: 1000/s, burst: 100}, {name: strict, key: bearer, "
      "limit: 3/hour, strict: true}]";
  node.start(rules, {"--redis", redis.url()});
  other.start(rules, {"--redis", redis.url()});
  node.await_fleet(2);
  other.await_fleet(2);
  const std::array limiters = {Limiter::attach(node.state_dir), Limiter::attach(other.state_dir)};
  size_t turn = 0;
  int allowed = 0;
  for (const Nanos end = monotonic_now() + 2 * kSecond; monotonic_now() < end;) {
    allowed += limiters.at(++turn % 2).allow("k", "api").allowed ? 1 : 0;
    std::this_thread::sleep_for(to_duration(50 * kMicrosecond));
  }
  EXPECT_NEAR(allowed, 2100, 210);
  EXPECT_EQ(allowed_of(5,
                       [&] {
                         const auto deadline =
                             std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
                         return limiters.at(++turn % 2).wait({"k", "strict"}, deadline).allowed;
                       }),
            3);
}

TEST_F(Attached, AMemberCannotChangeTheRulesOrShrinkTheTables) {
  for (const Arguments& arguments : {Arguments{}, Arguments{"-i", "eth0"}}) {
    node.start(limited_to("1/s"), arguments);
    const Fd socket = ask_for_tables(node.state_dir);
    SharedTables tables;
    ASSERT_TRUE(lab::eventually([&] {
      return (tables = receive_tables(socket).value_or(SharedTables{})).bell.get() >= 0;
    }));
    EXPECT_THAT(error_of([&] { Mapped<tg_directory>(duplicate(tables.directory.fd()), 1); }),
                HasSubstr("cannot map"));
    EXPECT_NE(::mprotect(const_cast<tg_directory*>(tables.directory.get()), 4096, PROT_WRITE), 0);
    EXPECT_NE(::ftruncate(tables.sets.fd(), 0), 0);
  }
}

TEST_F(Attached, TheInstalledExamplesBuildOutsideTheTreeAndOnlyTheGroupGetsIn) {
  const std::string dir = lab::scratch_dir();
  lab::shell(fmt::format(
      "chmod 755 {0} {1}; cd {0}; cmake --install {2} --prefix usr; cp -r {3}/examples/library "
      "source; "
      "cmake -S source -B build -G Ninja -DCMAKE_PREFIX_PATH={0}/usr; cmake --build build; "
      "cc source/embedded.c $(PKG_CONFIG_PATH=usr/lib/pkgconfig pkg-config --cflags --libs "
      "tollgate)",
      dir, node.dir.string(), std::filesystem::path(TOLLGATE_PROGRAM).parent_path().string(),
      TOLLGATE_SOURCE));
  EXPECT_EQ(lab::shell(fmt::format("LD_LIBRARY_PATH={0}/usr/lib {0}/a.out", dir)),
            "allowed\nallowed\nrefused\n");

  node.start(limited_to("2/day"), {"-i", "eth0", "--group", "4242"});
  const auto as = [&](const char* group, const Arguments& command) {
    Arguments line = {"setpriv", "--reuid=65534", "--regid=65534", "--pdeathsig=KILL",
                      fmt::format("--groups={}", group)};
    line.insert(line.end(), command.begin(), command.end());
    return line;
  };
  const auto ask_as = [&](const char* group, const char* key, const char* count) {
    return as(group, {dir + "/build/ask", node.state_dir, "api", key, count});
  };
  EXPECT_THAT(lab::run(ask_as("4243", "k", "1")).err, HasSubstr("Permission denied"));
  EXPECT_THAT(lab::run(ask_as("4242", "k", "3")).out,
              testing::StartsWith("allowed, 1 left\nallowed, 0 left\nrefused for 43"));
  EXPECT_NE(
      lab::run(as("4242", {dir + "/usr/bin/tollgate", "pause", "--state-dir", node.state_dir}))
          .code,
      0);
  EXPECT_NE(
      lab::run(as("4242", {dir + "/usr/bin/tollgate", "status", "--state-dir", node.state_dir}))
          .code,
      0);

  // Callers that are killed in the middle of their calls leave nothing locked.
  ASSERT_EQ(node.apply(limited_to("1M/s")).code, 0);
  for (int round = 0; round < 10; ++round) {
    const lab::Process caller(ask_as("4242", "busy", "100000000"));
    ASSERT_TRUE(lab::eventually([&] { return !caller.out().empty(); }));
  }
  EXPECT_TRUE(Limiter::attach(node.state_dir)
                  .wait({"busy", "api"}, std::chrono::steady_clock::now() + std::chrono::seconds(5))
                  .allowed);
}

}  // namespace
}  // namespace tollgate
