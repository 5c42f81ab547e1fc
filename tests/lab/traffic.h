// Real UDP from clients on the outside to machines, counted where it arrives.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "base/time.h"
#include "lab/network.h"
#include "lab/sockets.h"

namespace tollgate::lab {

class Traffic {
 public:
  struct Client {
    Fd socket;
    char label;
    double rate;  // a second, dealt evenly over the machines
    uint64_t sent = 0;
    uint64_t delivered = 0;
  };

  Traffic(const std::vector<const Machine*>& machines, uint16_t port);

  // Each has an address of its own.
  Client& add_client(double rate);
  // All at once.
  void send(Client& client, uint64_t count);
  // Sends at each client's rate while `action` runs on this thread.
  void run_during(const std::function<void()>& action);
  void run_for(Nanos duration);
  void reset_counts();

 private:
  void collect(int patience_ms);
  void send_one(Client& client);

  std::vector<SocketAddress> targets_;
  std::vector<Fd> sinks_;
  std::deque<Client> clients_;
};

}  // namespace tollgate::lab
