// Sets of positions, and cutting a number line into the stretches where the set is the same.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "rules/network.h"
#include "tollgate/core/ruleset.h"

namespace tollgate {

using Positions = std::bitset<TG_MAX_POSITIONS>;

// Stores each distinct set once, as a group of the rule set.
class GroupPool {
 public:
  explicit GroupPool(tg_ruleset& out) : out_(out) {}
  uint16_t id_of(const Positions& positions);

 private:
  tg_ruleset& out_;
  std::unordered_map<Positions, uint16_t> ids_ = {{Positions(), 0}};
};

class NumberLine {
 public:
  // Ranges of one position may overlap.
  void add(size_t position, Address first, Address last);
  void add_everywhere(size_t position) { add(position, 0, ~Address{0}); }
  // Visits each stretch in order, the first at 0, with the positions that cover it.
  void sweep(const std::function<void(Address start, const Positions&)>& visit);

 private:
  struct Edge {
    Address at;
    size_t position;
    int change;
  };
  std::vector<Edge> edges_;
};

}  // namespace tollgate
