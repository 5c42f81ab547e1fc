#include "check/edition.h"

#include "plane/replies.h"

namespace tollgate {

Edition::Edition(const Plane& plane, RuleFile file)
    : source(std::move(file)), rules(plane.tables().rules.again()) {
  for (const Rule& rule : source.rules) {
    const uint16_t id = plane.meter_id(rule.name).value_or(0);
    ids.emplace(rule.name, id);
    entries[id] = {&rule, policy_of(rule)};
  }
}

}  // namespace tollgate
