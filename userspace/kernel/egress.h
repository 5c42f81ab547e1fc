// The egress program as a clsact filter with a fixed handle. Other filters are left running.
#pragma once

namespace tollgate {

// Adds the filter, or replaces its program in place. Returns false if it was already as asked.
bool ensure_egress(int interface_index, int program);
void remove_egress(int interface_index);

}  // namespace tollgate
