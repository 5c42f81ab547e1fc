#include "plane/groups.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace tollgate {

uint16_t GroupPool::id_of(const Positions& positions) {
  const auto [entry, is_new] = ids_.try_emplace(positions, static_cast<uint16_t>(ids_.size()));
  if (!is_new) {
    return entry->second;
  }
  if (ids_.size() > TG_MAX_GROUPS) {
    throw Error("the rules' ports and networks overlap in more than {} ways; use fewer ranges",
                int{TG_MAX_GROUPS});
  }
  tg_group& group = out_.groups[entry->second];
  static_assert(sizeof(positions) == sizeof(group.words));
  std::memcpy(group.words, &positions, sizeof(group.words));
  for (size_t word = 0; word < TG_GROUP_WORDS; ++word) {
    group.words_in_use |= (group.words[word] != 0 ? 1ULL : 0) << word;
  }
  return entry->second;
}

void NumberLine::add(size_t position, Address first, Address last) {
  edges_.push_back({first, position, 1});
  if (last != ~Address{0}) {
    edges_.push_back({last + 1, position, -1});
  }
}

void NumberLine::sweep(const std::function<void(Address, const Positions&)>& visit) {
  std::ranges::sort(edges_, {}, &Edge::at);
  std::vector<int> depths(TG_MAX_POSITIONS);
  Positions covering;
  Address start = 0;
  for (const Edge& edge : edges_) {
    if (edge.at != start) {
      visit(start, covering);
      start = edge.at;
    }
    depths[edge.position] += edge.change;
    covering[edge.position] = depths[edge.position] > 0;
  }
  visit(start, covering);
}

}  // namespace tollgate
