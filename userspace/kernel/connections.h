// The table of followed connections, as user space sees it: with or without a daemon.
#pragma once

#include <bitset>
#include <optional>

#include "kernel/pins.h"
#include "tollgate/tcp/connection.h"

namespace tollgate {

using Ports = std::bitset<TG_PORTS>;

struct ConnectionCounts {
  size_t open = 0;
  size_t seats = 0;
  std::array<__u64, TG_STREAM_COUNTERS> events{};
};

class Connections {
 public:
  Connections(int streams, int seats, int connections);
  // Nothing if the host has no rules for requests.
  static std::optional<Connections> pinned_in(const Pins& pins);

  // Follows these ports from now on. Another is let go once its altered connections have been
  // closed, which each call urges on. False when no port is left.
  bool follow(const Ports& ports);
  // Closes every altered connection between two requests or, after a few seconds, resets it.
  // Nothing is refused from then until `resume`.
  void end_altered();
  void resume();

  [[nodiscard]] ConnectionCounts counts() const;

 private:
  // Calls `visit` with the index of each connection that has neither finished nor expired.
  void for_each_open(const auto& visit) const;
  // Returns the ports, other than `spared`, that have altered connections, and closes the idle
  // ones.
  [[nodiscard]] Ports prod_altered(const Ports& spared) const;
  void vacate(const Ports& ports);

  Mapped<tg_streams> shared_;
  Mapped<tg_seats> seats_;
  Mapped<tg_connection> connections_;
};

}  // namespace tollgate
