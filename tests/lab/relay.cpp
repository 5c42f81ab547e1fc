#include "lab/relay.h"

#include <poll.h>

#include <array>
#include <deque>
#include <list>
#include <optional>

#include "lab/sockets.h"

namespace tollgate::lab {
namespace {

struct Link {
  Fd client;
  Fd server;
  std::deque<std::pair<Nanos, std::string>> delayed;
  bool doomed = false;
};

// Nothing once the other end has closed.
std::optional<std::string> take(const Fd& socket) {
  std::array<char, 16384> chunk{};
  const ssize_t size = ::recv(socket.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (size == 0 || (size < 0 && errno != EAGAIN)) {
    return std::nullopt;
  }
  return std::string(chunk.data(), size < 0 ? 0 : size);
}

void give(const Fd& socket, const std::string& bytes) {
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace

Relay::Relay(const Endpoint& server)
    : endpoint{server.host, static_cast<uint16_t>(server.port + 1000)},
      listener_(listening_socket(endpoint.host, endpoint.port)),
      thread_([this, server](const std::stop_token& stop) { run(stop, server); }) {}

void Relay::run(const std::stop_token& stop, const Endpoint& server) {
  std::list<Link> links;
  while (!stop.stop_requested()) {
    if (pollfd waiting{listener_.get(), POLLIN, 0}; ::poll(&waiting, 1, 1) > 0) {
      links.push_back({Fd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                       connect_within(1000, server.host, server.host, server.port)});
    }
    links.remove_if([&](Link& link) {
      const std::optional<std::string> reply = take(link.server);
      const std::optional<std::string> request = take(link.client);
      if (!request || !reply || (link.doomed && !reply->empty())) {
        return true;
      }
      link.doomed = link.doomed || (request->find(":b:{") != std::string::npos &&
                                    lose_next_sync_reply.exchange(false));
      give(link.server, *request);
      if (!reply->empty()) {
        link.delayed.emplace_back(monotonic_now() + reply_delay, *reply);
      }
      for (; !link.delayed.empty() && link.delayed.front().first <= monotonic_now();
           link.delayed.pop_front()) {
        give(link.client, link.delayed.front().second);
      }
      return false;
    });
  }
}

}  // namespace tollgate::lab
