// Compiles the methods, hosts, paths and keys that rules name into tollgate/core/vocabulary.h.
#pragma once

#include "plane/layout.h"

namespace tollgate {

// Also tells each rule's meter where its key is found. The vocabulary must have its salt.
void compile_vocabulary(const Layout& layout, GroupPool& groups, tg_ruleset& out);

}  // namespace tollgate
