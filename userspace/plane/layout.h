// The order of rules and exemptions in a rule set's groups.
#pragma once

#include <span>

#include "plane/groups.h"
#include "rules/rule.h"

namespace tollgate {

// What stands at one position: a rule, or an exemption if `rule` is null.
struct Entry {
  const Match* match;
  const Rule* rule;
  uint16_t meter_id;
  bool for_packets;
  bool for_requests;
};

class Layout {
 public:
  // `meter_ids` has one entry for each rule of the file.
  Layout(const RuleFile& file, std::span<const uint16_t> meter_ids);

  [[nodiscard]] size_t size() const { return entries_.size(); }
  const Entry& operator[](size_t position) const { return entries_[position]; }

  [[nodiscard]] Positions where(const auto& holds) const {
    Positions positions;
    for (size_t position = 0; position < size(); ++position) {
      positions[position] = std::invoke(holds, entries_[position]);
    }
    return positions;
  }

 private:
  std::vector<Entry> entries_;
};

}  // namespace tollgate
