// Sends numbered requests on pooled connections, and checks every byte that comes back.
#pragma once

#include <atomic>

#include "lab/network.h"

namespace tollgate::lab {

struct ClientTally {
  std::atomic<uint64_t> allowed = 0;
  std::atomic<uint64_t> refused = 0;
  std::atomic<uint64_t> connections = 0;
};

// From the thread's namespace. Throws at the first response that is wrong, cut short or late.
void send_numbered_requests(const Machine& server, uint64_t count, size_t connections,
                            uint64_t seed, ClientTally& tally);

}  // namespace tollgate::lab
