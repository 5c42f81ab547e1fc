// The proxies' configurations in deploy/.

#include "base/text.h"
#include "e2e/gateway.h"
#include "web/gateways.h"

namespace tollgate {
namespace {

class Deployed : public Gateway, public testing::WithParamInterface<std::string> {
 protected:
  // From outside, so as a client that is not trusted.
  [[nodiscard]] std::string call(const std::string& target, const std::string& options = "") const {
    return lower(
        lab::shell(fmt::format("curl -si --noproxy '*' --max-time 10 {} 'http://{}:8000{}'",
                               options, node.address, target)));
  }
};

TEST_P(Deployed, RefusesWithATrue429AndFailsOpenUnlessTold) {
  start(R"(rules:
  - {name: api, match: {path: /v1/}, key: 'header:X-API-Key', limit: 2/hour}
  - {name: slow, match: {path: /slow}, limit: 1/5s, max_delay: 10s}
  
  - {name: login, match: {method: POST, host: api, path: /login}, limit: 1/hour, message: {en: Later, de: Später}})");
  const lab::WebServer api = lab::nginx_api(node);
  std::optional<lab::Inside> inside(node.netns);
  const std::optional<lab::WebServer> proxy = lab::start_gateway(GetParam());
  inside.reset();
  if (!proxy) {
    GTEST_SKIP() << "Traefik comes from conda-forge, and micromamba is not installed";
  }
  ASSERT_TRUE(lab::eventually([&] { return call("/").ends_with("served /"); }))
      << call("/") << proxy->process().err();

  const std::string key = "-H 'X-API-Key: k' ";
  EXPECT_THAT(call("/v1/a?b", key), testing::EndsWith("served /v1/a?b"));
  EXPECT_THAT(call("/v1/a", key + "-d body"), testing::EndsWith("served /v1/a"));
  EXPECT_THAT(call("/v1/a", key + "-H 'X-Forwarded-Uri: /free'"),
              AllOf(HasSubstr("http/1.1 429"), HasSubstr("retry-after: 1"),
                    HasSubstr("ratelimit: \"api\";r=0;t=1"),
                    HasSubstr("ratelimit-policy: \"api\";q=2;w=3600"),
                    HasSubstr("content-type: application/json"),
                    HasSubstr("{\"error\":\"rate limited\",\"retry_after\":1")));
  EXPECT_THAT(call("/v1/a", key + "-H 'X-API-Key: decoy'"), HasSubstr("http/1.1 400"));

  EXPECT_THAT(call("/slow"), HasSubstr("served"));
  EXPECT_THAT(call("/slow", "-H 'X-Tollgate-Most-Delay-Ms: 9000'"), HasSubstr("http/1.1 429"));

  const std::string login = "-d a -H 'Host: api' -H 'Accept-Language: de' ";
  EXPECT_THAT(call("/login", login), HasSubstr("served"));
  EXPECT_THAT(call("/login", login + "-H 'X-Forwarded-For: 192.0.2.1' -H 'X-Forwarded-Host: other' "
                                     "-H 'X-Forwarded-Method: GET'"),
              AllOf(HasSubstr("http/1.1 429"), HasSubstr("später")));
  EXPECT_THAT(call("/login"), HasSubstr("served"));

  node.daemon().signal(SIGSTOP);
  EXPECT_THAT(call("/v1/a", key + "-d body"), testing::EndsWith("served /v1/a"));
  node.stop(SIGKILL);
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(call("/v1/a", key + "-d body"), testing::EndsWith("served /v1/a"));
    EXPECT_THAT(call("/login"), HasSubstr("http/1.1 50"));
  }
  node.restart();
  EXPECT_TRUE(lab::eventually([&] { return call("/v1/a", key).starts_with("http/1.1 429"); }));
}

INSTANTIATE_TEST_SUITE_P(Each, Deployed, testing::Values("nginx", "haproxy", "caddy", "traefik"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tollgate
