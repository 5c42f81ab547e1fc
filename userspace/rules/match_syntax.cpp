#include "rules/match_syntax.h"

#include <algorithm>

#include "base/text.h"
#include "rules/protocols.h"
#include "rules/request_syntax.h"

namespace tollgate {
namespace {

// Calls `take` for each word of a value or a list, so that `80, 443` is as good as `[80, 443]`.
void for_each_word(const Node& node, const auto& take) {
  for (const Node& item : node.items()) {
    item.read([&](const std::string& text) {
      const std::vector<std::string> words = split(text, ",;\n");
      if (words.empty()) {
        throw Error("the value is missing; give one or remove the field");
      }
      std::ranges::for_each(words, take);
      return words.size();
    });
  }
}

PortRange parse_port_range(std::string_view text) {
  const size_t dash = text.find('-', 1);
  const auto port = [](std::string_view digits) {
    return static_cast<uint16_t>(parse_number(digits, "port", 0, UINT16_MAX));
  };
  const uint16_t first = port(text.substr(0, dash));
  const uint16_t last = dash == std::string_view::npos ? first : port(text.substr(dash + 1));
  if (first > last) {
    throw Error("the range {} is backwards; write {}-{}", quote(text), last, first);
  }
  return {first, last};
}

void add_protocol(std::vector<uint8_t>& protocols, const std::string& text) {
  const std::string name = lower(text);
  if (name == "icmp") {
    protocols.insert(protocols.end(), {IPPROTO_ICMP, IPPROTO_ICMPV6});
  } else if (std::isdigit(static_cast<unsigned char>(name[0])) != 0) {
    protocols.push_back(static_cast<uint8_t>(parse_number(name, "protocol", 0, UINT8_MAX)));
  } else if (const auto* known = std::ranges::find(kProtocols, name, &Protocol::name);
             known != kProtocols.end()) {
    protocols.push_back(known->number);
  } else {
    std::vector<std::string_view> names = {"icmp"};
    std::ranges::transform(kProtocols, std::back_inserter(names), &Protocol::name);
    throw Error("{} is not a known protocol; {}", quote(text), suggest(text, names));
  }
}

std::string parse_token(std::string_view text, std::string_view what) {
  constexpr std::string_view kPunctuation = "!#$%&'*+-.^_`|~";
  const auto allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 || kPunctuation.find(static_cast<char>(c)) != std::string::npos;
  };
  if (text.empty() || !std::ranges::all_of(text, allowed)) {
    throw Error("{} is not a valid {}; it needs letters or digits and no spaces", quote(text),
                what);
  }
  return std::string(text);
}

std::string parse_method(std::string_view text) {
  if (text.find_first_of("*|") != std::string_view::npos) {
    throw Error("{} is a pattern; write a list like [GET, POST], or `any`", quote(text));
  }
  std::string method = parse_token(text, "method");
  std::ranges::transform(method, method.begin(), [](unsigned char c) { return std::toupper(c); });
  return method;
}

void read_prefix_lengths(std::string_view text, KeyPart& part) {
  const std::vector<std::string> lengths = split(text, "/,");
  if (lengths.empty() || lengths.size() > 2) {
    throw Error("write the prefix lengths like ip/24,/48, for IPv4 and then IPv6");
  }
  part.ipv4_bits = parse_number(lengths[0], "prefix length for IPv4 (as in ip/24,/48)", 0, 32);
  if (lengths.size() == 2) {
    part.ipv6_bits = parse_number(lengths[1], "prefix length for IPv6", 0, 128);
  }
}

KeyPart parse_key_part(std::string_view text) {
  const size_t end = std::min(text.find_first_of(":/"), text.size());
  const std::string kind = lower(trim(text.substr(0, end)));
  const auto* known = std::ranges::find(kKeyKindNames, kind);
  if (known == kKeyKindNames.end()) {
    throw Error("{} is not a known key; {}", quote(text), suggest(kind, kKeyKindNames));
  }
  KeyPart part;
  part.kind = static_cast<KeyKind>(known - kKeyKindNames.begin());
  const std::string_view rest = text.substr(end);
  if (part.kind >= KeyKind::kHeader) {
    if (!rest.starts_with(':') || trim(rest.substr(1)).empty()) {
      throw Error("{} needs a name; write it like {}:NAME", quote(text), kind);
    }
    part.name = trim(rest.substr(1));
    if (part.kind == KeyKind::kHeader) {
      part.name = lower(parse_token(part.name, "header name"));
    } else if (part.name.find_first_of(",;&=") != std::string::npos) {
      throw Error("{} is not one name; write a compound key as a list, like [cookie:sid, ip]",
                  quote(part.name));
    }
  } else if (part.kind == KeyKind::kIp && rest.starts_with('/')) {
    read_prefix_lengths(rest, part);
  } else if (!rest.empty()) {
    throw Error("{} takes nothing after it; write {}", quote(text), kind);
  }
  return part;
}

void check_protocols_have_ports(const Match& match, const Node& node) {
  if ((!match.ports.empty() || !match.source_ports.empty()) &&
      !std::ranges::all_of(match.protocols, has_ports)) {
    node.fail("only tcp, udp and sctp have ports; give the other protocol a rule of its own");
  }
}

}  // namespace

std::vector<Network> read_networks(const Node& node) {
  std::vector<Network> networks;
  for_each_word(node, [&](const std::string& word) { networks.push_back(parse_network(word)); });
  return networks;
}

std::vector<PortRange> read_ports(const Node& node) {
  std::vector<PortRange> ports;
  for_each_word(node, [&](const std::string& word) { ports.push_back(parse_port_range(word)); });
  return ports;
}

Match read_match(const Node& node) {
  constexpr std::array<std::string_view, 8> kKnown = {
      "protocol", "port", "source_port", "source", "destination", "method", "host", "path"};
  Match match;
  for (const auto& [name, value] : node.fields(kKnown)) {
    const std::vector<Node> items = value.items();
    if (items.empty()) {
      value.fail("an empty list would match nothing; give a value or remove the field");
    }
    const auto is_any = [&] { return items.size() == 1 && lower(items[0].text()) == "any"; };
    if (name == "protocol") {
      for_each_word(value, [&](const std::string& word) { add_protocol(match.protocols, word); });
    } else if (name == "port") {
      match.any_port = is_any();
      match.ports = match.any_port ? std::vector<PortRange>() : read_ports(value);
    } else if (name == "source_port") {
      match.source_ports = is_any() ? std::vector<PortRange>() : read_ports(value);
    } else if (name == "source") {
      match.sources = read_networks(value);
    } else if (name == "destination") {
      match.destinations = read_networks(value);
    } else if (name != "path" && is_any()) {
      continue;
    } else if (name == "method") {
      for_each_word(value, [&](const auto& word) { match.methods.push_back(parse_method(word)); });
    } else if (name == "host") {
      for_each_word(value,
                    [&](const std::string& word) { match.hosts.push_back(parse_host(word)); });
    } else {
      for (const Node& item : items) {
        match.paths.push_back(item.read(parse_path));
      }
    }
  }
  check_protocols_have_ports(match, node);
  return match;
}

std::vector<Match> read_exemptions(const Node& node) {
  std::vector<Match> exemptions;
  Match addresses;
  for (const Node& item : node.items()) {
    if (!item.is_map()) {
      std::ranges::copy(read_networks(item), std::back_inserter(addresses.sources));
      continue;
    }
    Match match = read_match(item);
    if (match == Match{}) {
      item.fail("an empty match would exempt everything; name an address, a port or a path");
    }
    if (match == Match{.sources = match.sources}) {
      std::ranges::copy(match.sources, std::back_inserter(addresses.sources));
    } else {
      exemptions.push_back(std::move(match));
    }
  }
  if (!addresses.sources.empty()) {
    exemptions.insert(exemptions.begin(), std::move(addresses));
  }
  return exemptions;
}

std::vector<KeyPart> read_key(const Node& node) {
  constexpr size_t kMostKeyParts = 8;
  std::vector<KeyPart> key;
  for (const Node& item : node.items()) {
    if (item.is_map()) {
      item.fail("write the key without a space after the colon, like header:X-API-Key");
    }
    // In a list, YAML cuts ip/24,/48 at its comma.
    if (!key.empty() && key.back().kind == KeyKind::kIp && item.text().starts_with('/')) {
      const std::string whole = fmt::format("ip/{},{}", key.back().ipv4_bits, item.text());
      key.back() = item.read([&](const std::string&) { return parse_key_part(whole); });
    } else {
      key.push_back(item.read(parse_key_part));
    }
  }
  if (key.empty()) {
    node.fail("the list is empty; use `all` for one bucket that every client shares");
  }
  if (key.size() > kMostKeyParts) {
    node.fail("a key has at most {} parts", kMostKeyParts);
  }
  return key;
}

}  // namespace tollgate
