// The compiled tables against a plain reading of the rules.

#include <algorithm>

#include "rules/protocols.h"
#include "support/bed.h"
#include "support/testing.h"

namespace tollgate {
namespace {

struct Probe {
  Address source;
  Address destination;
  uint8_t protocol;
  uint16_t source_port;
  uint16_t port;
  bool syn;
  bool own_flow;
};

bool within(const std::vector<Network>& networks, Address address) {
  return networks.empty() || std::ranges::any_of(networks, [&](const Network& network) {
           return is_ipv4(network.first) == is_ipv4(address) && network.first <= address &&
                  address <= network.last();
         });
}

bool within(const std::vector<PortRange>& ranges, uint16_t port) {
  return std::ranges::any_of(
      ranges, [&](PortRange range) { return range.first <= port && port <= range.last; });
}

bool accepts(const Match& match, const Probe& probe) {
  const bool ported = has_ports(probe.protocol);
  return (match.protocols.empty() ? ported || !match.any_port
                                  : std::ranges::count(match.protocols, probe.protocol) > 0) &&
         (match.ports.empty() || (ported && within(match.ports, probe.port))) &&
         (match.source_ports.empty() ||
          (ported && within(match.source_ports, probe.source_port))) &&
         within(match.sources, probe.source) && within(match.destinations, probe.destination);
}

bool applies(const RuleFile& file, const Rule& rule, const Probe& probe) {
  const auto exempts = [&](const Match& match) { return accepts(match, probe); };
  const bool spared =
      probe.own_flow || (has_ports(probe.protocol) && within(file.spare_ports, probe.port));
  return accepts(rule.match, probe) && !(rule.match.any_port && spared) &&
         (rule.count != Count::kConnections || (probe.protocol == IPPROTO_TCP && probe.syn)) &&
         std::ranges::none_of(file.exempt, exempts) && std::ranges::none_of(rule.exempt, exempts);
}

tg_packet packet_of(const Probe& probe) {
  tg_packet packet = udp_from(probe.source, probe.port);
  packet.destination = to_key(probe.destination);
  packet.source_port = probe.source_port;
  packet.traits = probe.own_flow ? TG_OWN_FLOW : 0;
  if (probe.protocol == IPPROTO_TCP) {
    packet.selector = (probe.syn ? TG_SELECT_TCP_SYN : TG_SELECT_TCP) + probe.port;
  } else if (probe.protocol != IPPROTO_UDP) {
    packet.selector = TG_SELECT_PROTOCOL + probe.protocol;
  }
  return packet;
}

// Few values, at the edges of their ranges, so that rules and probes often meet.
uint16_t some_port(Dice& dice) {
  return dice.pick<uint16_t>({0, 21, 22, 23, 53, 80, 65534, 65535});
}

Address some_address(Dice& dice, bool ipv6) {
  const Address base =
      ipv6 ? dice.pick<Address>({0, Address{0x20010db8} << 96, ~Address{0xff}})
           : kFirstIpv4 + dice.pick<Address>({0, 0x0a000000, 0x0a010000, 0xffffff00});
  return base + dice.pick<Address>({0, 1, 127, 128, 255});
}

std::vector<Network> some_networks(Dice& dice) {
  std::vector<Network> networks(dice.one_in(3) ? dice.between(1, 3) : 0);
  for (Network& network : networks) {
    const bool ipv6 = dice.one_in(2);
    network.bits = ipv6 ? dice.pick<unsigned>({0, 32, 121, 128})
                        : dice.pick<unsigned>({96, 104, 112, 121, 128});
    network.first = some_address(dice, ipv6) & prefix_mask(network.bits);
  }
  return networks;
}

std::vector<PortRange> some_ports(Dice& dice) {
  std::vector<PortRange> ranges(dice.between(1, 2));
  for (PortRange& range : ranges) {
    std::tie(range.first, range.last) = std::minmax({some_port(dice), some_port(dice)});
  }
  return ranges;
}

Match some_match(Dice& dice) {
  Match match{.sources = some_networks(dice), .destinations = some_networks(dice)};
  if (dice.one_in(8)) {
    match.protocols = {IPPROTO_ICMP};
    return match;
  }
  match.protocols.resize(dice.below(2), dice.pick<uint8_t>({IPPROTO_TCP, IPPROTO_UDP}));
  match.any_port = dice.one_in(4);
  match.ports = match.any_port ? match.ports : some_ports(dice);
  match.source_ports = dice.one_in(5) ? some_ports(dice) : match.source_ports;
  return match;
}

RuleFile some_rules(Dice& dice) {
  RuleFile file;
  file.exempt.resize(dice.one_in(3) ? 1 : 0, some_match(dice));
  file.rules.resize(dice.pick<size_t>({1, 1, 2, 5, 150}));
  for (size_t i = 0; i < file.rules.size(); ++i) {
    Rule& rule = file.rules[i];
    rule = {.name = std::to_string(i),
            .count = Count::kPackets,
            .match = some_match(dice),
            .limit = {{1000, kSecond}, 1'000'000}};
    rule.exempt.resize(dice.one_in(4) ? 1 : 0, some_match(dice));
    rule.count = rule.match.protocols.empty() && dice.one_in(4) ? Count::kConnections : rule.count;
  }
  return file;
}

TEST(Match, ExactlyTheRulesThatApplyAreCharged) {
  MemoryBed bed("rules: []");
  uint64_t matches = 0;
  for_seeds(120, [&](Dice& dice) {
    const RuleFile file = some_rules(dice);
    bed.install("rules: []");
    bed.plane.install(file, {});
    std::vector<uint64_t> expected(file.rules.size());
    for (int i = 0; i < 300; ++i) {
      const bool ipv6 = dice.one_in(2);
      const Probe probe = {some_address(dice, ipv6),
                           some_address(dice, ipv6),
                           dice.pick<uint8_t>({IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP}),
                           some_port(dice),
                           some_port(dice),
                           dice.one_in(2),
                           dice.one_in(6)};
      ASSERT_EQ(bed.offer(packet_of(probe)), 1);
      for (size_t rule = 0; rule < expected.size(); ++rule) {
        const bool applied = applies(file, file.rules[rule], probe);
        matches += applied ? 1 : 0;
        expected[rule] += applied ? 1 : 0;
        ASSERT_EQ(bed.count(file.rules[rule].name, TG_COUNT_ALLOWED), expected[rule]);
      }
    }
  });
  EXPECT_GT(matches, 10'000);
}

TEST(Match, HoldsThirtyThousandNetworksAndSaysWhenThereAreTooMany) {
  RuleFile file = parse_rules(one_rule("limit: 1/day"), "");
  std::vector<Network>& exempt = file.exempt.emplace_back().sources;
  while (exempt.size() < 30'000) {
    exempt.push_back({kFirstIpv4 + Address{2} * exempt.size(), 128});
  }
  MemoryBed bed("rules: []", 100'000);
  bed.plane.install(file, {});
  for (uint32_t number = 0; number < 60'000; number += 7) {
    ASSERT_EQ(bed.offer(client(number), 2), number % 2 == 0 ? 2 : 1) << number;
  }
  while (exempt.size() < 40'000) {
    exempt.push_back({kFirstIpv4 + Address{2} * exempt.size(), 128});
  }
  EXPECT_THAT(error_of([&] { bed.plane.install(file, {}); }), HasSubstr("separate networks"));
  EXPECT_EQ(bed.offer(client(7)), 0) << "the rules in force stay";
}

}  // namespace
}  // namespace tollgate
