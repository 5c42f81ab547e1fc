// Numbered requests, half of them refused, between two real TCP stacks over a bad wire, through a
// daemon that is killed and started again meanwhile.
#pragma once

#include "web/numbering_client.h"

namespace tollgate::lab {

struct Campaign {
  uint64_t requests = 0;
  size_t connections = 0;
  uint64_t seed = 1;
  std::string xdp_mode = "native";
  bool has_tcp_options = true;  // timestamps and SACK
  double worst_wire = 0.05;
  uint64_t requests_between_restarts = 0;

  // Throws unless every response is right, and the server's log and the rule's counts agree.
  // Returns a line of figures.
  [[nodiscard]] std::string run() const;
};

}  // namespace tollgate::lab
