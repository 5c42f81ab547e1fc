#include "plane/layout.h"

#include "base/error.h"

namespace tollgate {

Layout::Layout(const RuleFile& file, std::span<const uint16_t> meter_ids) {
  for (const Match& match : file.exempt) {
    entries_.push_back({&match, nullptr, 0, !match.needs_http(), true});
  }
  for (size_t i = 0; i < file.rules.size(); ++i) {
    const Rule& rule = file.rules[i];
    const bool for_packets = rule.counts_packets();
    for (const Match& match : rule.exempt) {
      entries_.push_back({&match, nullptr, meter_ids[i], for_packets, !for_packets});
    }
    entries_.push_back({&rule.match, &rule, meter_ids[i], for_packets, !for_packets});
  }
  if (size() > TG_MAX_POSITIONS) {
    throw Error(
        "there are {} rules and exemptions, and the most is {}; a list of addresses counts as one",
        size(), int{TG_MAX_POSITIONS});
  }
}

}  // namespace tollgate
