// The egress programs as clsact filters with fixed handles. Other filters are left running.
#pragma once

#include <cstdint>

namespace tollgate {

enum class Egress : uint8_t { kFlows, kResponses };

// Adds the filter, or replaces its program in place. Returns false if it was already as asked.
bool ensure_egress(int interface_index, Egress which, int program);
void remove_egress(int interface_index, Egress which);

}  // namespace tollgate
