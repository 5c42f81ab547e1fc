#include <nlohmann/json.hpp>

#include "base/text.h"
#include "rules/describe.h"
#include "support/bed.h"
#include "support/testing.h"

namespace tollgate {
namespace {

constexpr const char* kEveryField = R"(trusted_proxies: [10.0.0.0/8]
exempt: [192.0.2.0/24, {path: /healthz}]
rules:
  - name: dns-flood
    count: packets
    match: {protocol: udp, port: 53}
    key: ip/24,/48
    limit: 1000/s
    burst: 2000
    scope: host
  - name: api
    match: {port: 8080, path: /v1/}
    key: [header:X-API-Key, ip]
    limit: 100/s
    tiers: {paid: 1000/s, gold: {limit: 5000/s, burst: 9000}}
  - name: login
    match: {port: 8080, method: POST, path: /login}
    limit: 5/min
    algorithm: sliding-window
    strict: true
    mode: shadow
    at: [nic, check]
)";

RuleFile parse(const std::string& text) { return parse_rules(text, "rules.yaml"); }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST(Rules, ReadsEveryField) {
  const RuleFile file = parse(kEveryField);
  ASSERT_EQ(file.rules.size(), 3);
  EXPECT_EQ(file.exempt.size(), 2);
  const Rule& dns = file.rules[0];
  EXPECT_EQ(dns.limit, (Limit{{1'000'000, kSecond}, 2000}));
  EXPECT_EQ(dns.key, (std::vector<KeyPart>{{KeyKind::kIp, "", 24, 48}}));
  EXPECT_EQ(dns.scope, Scope::kHost);
  EXPECT_EQ(file.rules[1].key[0].name, "x-api-key");
  EXPECT_EQ(file.rules[1].limit.burst, 100);
  EXPECT_EQ(file.rules[1].tiers.at("gold").burst, 9000);
  EXPECT_EQ(file.rules[2].on_store_failure, FailurePolicy::kClosed);
  EXPECT_TRUE(file.rules[2].at_nic && file.rules[2].at_check);
}

TEST(Rules, AListingReadsBackAsTheSameRules) {
  for (const Rule& rule : parse(kEveryField).rules) {
    EXPECT_EQ(parse("rules: [" + describe(rule).dump() + "]").rules.at(0), rule);
  }
}

TEST(Rules, OrdinaryWaysOfSavingGiveTheSameRules) {
  const std::string clean = kEveryField;
  std::string utf16 = "\xff\xfe";
  for (const char c : clean) {
    utf16 += {c, '\0'};
  }
  for (const std::string& text : {replaced(clean, "\n", "\r\n"),
                                  "\xef\xbb\xbf" + clean,
                                  utf16,
                                  "---\n" + clean + "...\n",
                                  replaced(clean, "\n", "  \n\n"),
                                  "# caf\xe9\n" + clean,
                                  clean + "---\n",
                                  std::string(trim(clean)),
                                  replaced(clean, "limit:", "Limit:"),
                                  replaced(clean, "udp", "UDP"),
                                  replaced(clean, "trusted_proxies", "trusted-proxies"),
                                  replaced(clean, "POST", "post"),
                                  replaced(clean, "sliding-window", "Sliding_Window"),
                                  replaced(clean, "true", "Yes"),
                                  replaced(clean, "53", "\"53\""),
                                  replaced(clean, "5/min", "5 per minute"),
                                  replaced(clean, "ip/24,/48", "[ip/24,/48]"),
                                  replaced(clean, "ip/24,/48", "IP/24, /48"),
                                  replaced(clean, "burst: 2000", "burst: 2k"),
                                  replaced(clean, ": 100/s", ":\t100/s")}) {
    EXPECT_EQ(parse(text), parse(clean)) << text;
  }
}

TEST(Rules, RatesAndSizes) {
  const auto rate = [](const char* text, Unit unit = Unit::kTokens) {
    return to_string(parse_rate(text, unit), unit);
  };
  EXPECT_EQ(rate("100/10s"), "100/10s");
  EXPECT_EQ(rate("10k / Day"), "10000/day");
  EXPECT_EQ(rate("10r/m"), "10/min");
  EXPECT_EQ(rate("0.5/s"), "0.5/s");
  EXPECT_EQ(rate("1_000/1.5h"), "1000/90min");
  EXPECT_EQ(rate("10MB/s", Unit::kBytes), "10MB/s");
  EXPECT_EQ(rate("1 KiB/s", Unit::kBytes), "1024B/s");
  EXPECT_EQ(rate("8Mbit/s", Unit::kBytes), "1MB/s");
  for_seeds(200, [](Dice& dice) {
    const Rate some{dice.between(1, 1'000'000) * dice.pick<uint64_t>({1, 100, 1000, 1'000'000}),
                    dice.between(1, 100) * dice.pick<Nanos>({kMillisecond, kSecond, kHour})};
    const Unit unit = dice.one_in(2) ? Unit::kBytes : Unit::kTokens;
    EXPECT_EQ(parse_rate(to_string(some, unit), unit), some) << to_string(some, unit);
  });
}

TEST(Rules, ABadFieldNamesItsLineCauseAndFix) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"limit: 1000/s\n", "limt: 1000/s\n", ":8: unknown field \"limt\"; did you mean \"limit\"?"},
      {"count: packets", "count: packet", ":5: count: \"packet\" is not known; did you mean"},
      {"limit: 1000/s\n", "limit: 1000\n", ":8: limit: \"1000\" has no period"},
      {"limit: 1000/s\n", "limit: 1,000/s\n", ":8: limit: \"1,000\" is ambiguous"},
      {"limit: 1000/s\n", "limit: 1.000/s\n", ":8: limit: \"1.000\" is ambiguous"},
      {"limit: 1000/s\n", "limit: 0/s\n", "must be above zero"},
      {"limit: 1000/s\n", "limit: -5/s\n", "does not start with a number"},
      {"limit: 1000/s\n", "limit: 5/month\n", "\"month\" is not a period"},
      {"limit: 1000/s\n", "limit: 10MB/s\n", "add `count: bytes`"},
      {"limit: 1000/s\n", "limit: 5G/s\n", "above the highest rate"},
      {"limit: 1000/s\n", "limit:\n", ":8: limit: the value is missing"},
      {"burst: 2000", "limit: 5/s", ":9: \"limit\" is given twice"},
      {"burst: 2000", "cost: 2000", "never fits a burst of 1000"},
      {", port: 53", "", ":6: match: a rule for packets must name its port"},
      {"port: 53", "port: 70000", "from 0 to 65535"},
      {"port: 53", "port: 53,54", "put a list in [ ]"},
      {"port: 53", "port: []", "would match nothing"},
      {"port: 53", "port: 90-80", "write 80-90"},
      {"protocol: udp", "protocol: icmp", "only tcp, udp and sctp have ports"},
      {"    count: packets\n", "", ":5: match: a rule counts requests unless it says otherwise"},
      {"burst: 2000", "rate:", "unknown field \"rate\"; use one of"},
      {"count: packets", "count: connections", "only tcp has connections"},
      {"key: ip/24,/48", "key: bearer", ":7: key: packets can be keyed only by"},
      {"key: ip/24,/48", "key: ip/64", "prefix length for IPv4"},
      {"192.0.2.0/24", "192.0.2.7/24",
       ":2: exempt: \"192.0.2.7/24\" has bits set past its prefix; write 192.0.2.0/24"},
      {"{path: /healthz}", "{}", "would exempt everything"},
      {"name: api", "name: dns-flood", ":11: the name \"dns-flood\" is already used on line 4"},
      {"name: api", R"(name: "a\e[2Jb")", R"("a\x1b[2Jb" cannot be a name)"},
      {"    count", "\tcount", "YAML forbids tabs"},
      {"mode: shadow", "on_store_failure: open", "implies `closed`"}};
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(error_of([&] { parse(replaced(kEveryField, from, to)); }),
                AllOf(testing::StartsWith("rules.yaml:"), HasSubstr(message)));
  }
  EXPECT_THAT(error_of([] { parse(one_rule("count: bytes, limit: 10Mb/s")); }),
              HasSubstr("bits or bytes"));
}

TEST(Rules, AFileCutShortNeverMeansNoRules) {
  for (const char* text : {"", "# nothing\n", "rules:\n", "exempt: [10.0.0.1]\n",
                           "rules: []\n---\nrules: []", ",", ",rules: []", "{rules: []},"}) {
    EXPECT_NE(error_of([&] { parse(text); }), "") << text;
  }
  EXPECT_TRUE(parse("rules: []").rules.empty());
}

TEST(Rules, RefusesPastItsLimits) {
  std::string many = "rules:\n";
  std::string multiplied =
      "exempt: &a [" + replaced(std::string(2000, '.'), ".", "10.0.0.1,") + "]\nrules:\n";
  for (size_t i = 0; i < kMaxRules; ++i) {
    many += fmt::format("- {{name: r{}, limit: 1/s}}\n", i);
    multiplied += fmt::format("- {{name: r{}, limit: 1/s, exempt: *a}}\n", i);
  }
  EXPECT_EQ(parse(many).rules.size(), kMaxRules);
  EXPECT_THAT(error_of([&] { parse(many + "- {name: x, limit: 1/s}"); }),
              HasSubstr("the most is 1000"));
  EXPECT_THAT(error_of([&] { parse(multiplied); }), HasSubstr("more than 500000 values"));
  EXPECT_THAT(error_of([] { parse("rules: " + std::string(100'000, '[')); }),
              HasSubstr("not valid YAML"));
}

TEST(Rules, DamageEndsInRulesOrInAnErrorWithALine) {
  for_seeds(1500, [](Dice& dice) {
    std::string text = kEveryField;
    for (uint64_t edits = dice.between(1, 3); edits > 0; --edits) {
      text.replace(
          dice.below(text.size()), dice.below(6),
          dice.pick<std::string>(
              {"", ":", ",", "[", "{", "}", "-", "\n", "0", " ", "*", "/", "\"", "~", {"\0", 1}}));
    }
    EXPECT_THAT(error_of([&] { parse(text); }), testing::MatchesRegex("(rules.yaml:[0-9]+: .*)?"))
        << text;
  });
}

}  // namespace
}  // namespace tollgate
