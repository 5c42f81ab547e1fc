#pragma once

#include <atomic>
#include <thread>

#include "base/endpoint.h"
#include "base/handles.h"
#include "base/time.h"

namespace tollgate::lab {

// A TCP relay that can make a server distant, or break a connection just as a reply comes.
class Relay {
 public:
  explicit Relay(const Endpoint& server);

  const Endpoint endpoint;
  std::atomic<Nanos> reply_delay = 0;
  // Loses the reply to the next request that holds a bucket's key.
  std::atomic<bool> lose_next_sync_reply = false;

 private:
  void run(const std::stop_token& stop, const Endpoint& server);

  Fd listener_;
  std::jthread thread_;
};

}  // namespace tollgate::lab
