#pragma once

#include "lab/node.h"

namespace tollgate::lab {

// The bytes of every BPF map that the daemon has open, plus its own resident memory. Pages of the
// maps that it has mapped are counted once.
uint64_t memory_of(const Node& node);

}  // namespace tollgate::lab
