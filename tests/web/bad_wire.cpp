#include "web/bad_wire.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <poll.h>

#include "kernel/xdp.h"

namespace tollgate::lab {
namespace {

bool is_tcp(std::string_view frame) {
  const bool is_ipv6 = frame.at(12) == '\x86';
  return frame.size() >= ETH_HLEN + 40 && frame[ETH_HLEN + (is_ipv6 ? 6 : 9)] == IPPROTO_TCP;
}

}  // namespace

// The outside does not forward, so nothing gets across but through these sockets.
BadWire::BadWire(const Machine& one, const Machine& other, double worst, uint64_t seed)
    : dice_(seed), worst_(worst) {
  size_t side = 0;
  for (const Machine* machine : {&one, &other}) {
    machine->turn_offloads_off();
    Fd socket(check(::socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                    "open a packet socket"));
    const int on = 1;
    const int room = 32 << 20;
    check(::setsockopt(socket.get(), SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on)),
          "filter");
    check(::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)), "make room");
    sockaddr_ll address{.sll_family = AF_PACKET,
                        .sll_protocol = htons(ETH_P_ALL),
                        .sll_ifindex = interface_index(machine->outer_interface)};
    socklen_t size = sizeof(address);
    check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size), "bind");
    check(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size), "ask");
    link_addresses_.at(side) =
        std::string(kMachineMac).append(reinterpret_cast<const char*>(address.sll_addr), ETH_ALEN);
    sockets_.at(side++) = std::move(socket);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

bool BadWire::mishap() { return static_cast<double>(dice_.below(1'000'000)) < share_ * 1e6; }

void BadWire::carry_from(size_t side) {
  constexpr uint64_t kPacketsPerSpell = 2000;
  std::array<char, 2048> buffer{};
  for (int batch = 0; batch < 64; ++batch) {
    const ssize_t size = ::recv(sockets_.at(side).get(), buffer.data(), buffer.size(), 0);
    if (size <= 0) {
      return;
    }
    const std::string_view frame(buffer.data(), static_cast<size_t>(size));
    if (carried_++ % kPacketsPerSpell == 0) {
      share_ = worst_ * static_cast<double>(dice_.between(0, 4)) / 4;
    }
    if (!is_tcp(frame) || mishap()) {
      continue;
    }
    link_addresses_.at(1 - side).copy(buffer.data(), buffer.size());
    for (int copies = mishap() ? 2 : 1; copies > 0; --copies) {
      if (mishap() || (copies == 2 && dice_.one_in(2))) {
        const Nanos delay = dice_.one_in(10) ? 100 * kMillisecond : 3 * kMillisecond;
        delayed_.emplace(monotonic_now() + dice_.below(delay), std::pair(1 - side, frame));
      } else {
        ::send(sockets_.at(1 - side).get(), frame.data(), frame.size(), 0);
      }
    }
  }
}

void BadWire::run(const std::stop_token& stop) {
  std::array<pollfd, 2> waits = {{{sockets_[0].get(), POLLIN}, {sockets_[1].get(), POLLIN}}};
  while (!stop.stop_requested()) {
    ::poll(waits.data(), waits.size(), 1);
    carry_from(0);
    carry_from(1);
    for (; !delayed_.empty() && delayed_.begin()->first <= monotonic_now();
         delayed_.erase(delayed_.begin())) {
      const auto& [side, frame] = delayed_.begin()->second;
      ::send(sockets_.at(side).get(), frame.data(), frame.size(), 0);
    }
  }
}

}  // namespace tollgate::lab
