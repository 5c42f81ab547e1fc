// Reading `match`, `exempt` and `key`.
#pragma once

#include "rules/node.h"
#include "rules/rule.h"

namespace tollgate {

Match read_match(const Node& node);
// Plain addresses are gathered into one match.
std::vector<Match> read_exemptions(const Node& node);
std::vector<Network> read_networks(const Node& node);
std::vector<PortRange> read_ports(const Node& node);
std::vector<KeyPart> read_key(const Node& node);

}  // namespace tollgate
