// How the daemon gives a process its tables: one message with descriptors, on a Unix socket.
#pragma once

#include <optional>

#include "plane/commons.h"

namespace tollgate {

constexpr const char* kLibrarySocket = "library.sock";

void hand_over(const SharedTables& tables, int socket);

// Neither of these blocks. The first is empty if no daemon is listening, and the second if the
// message has not come yet. They throw for anything else.
Fd ask_for_tables(const std::string& state_dir);
std::optional<SharedTables> receive_tables(const Fd& socket);

}  // namespace tollgate
