#include "web/numbering_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <map>

#include "lab/sockets.h"
#include "web/exchanges.h"
#include "web/poller.h"

namespace tollgate::lab {
namespace {

struct Session {
  Fd socket;
  ReferenceParser parser;
  std::string unsent;

  // False once it has ended.
  bool serve(std::vector<uint8_t>& log) {
    std::string received;
    const bool is_open = read_all(socket, received) == EAGAIN;
    parser.feed(received);
    using enum ReferenceParser::Progress;
    for (auto progress = parser.advance(); progress != kNone; progress = parser.advance()) {
      if (progress == kWhole) {
        unsent += response_to(parser.request);
      } else {
        ++log.at(std::min<size_t>(number_of(parser.request), log.size() - 1));
        unsent += parser.request.expects_continue ? kContinue : "";
      }
    }
    log.back() |= parser.broken ? 1 : 0;
    write_some(socket, unsent);
    return is_open && !parser.broken;
  }
};

}  // namespace

NumberingServer::NumberingServer(const Machine& machine, uint64_t requests) : log_(requests + 1) {
  const Inside inside(machine.netns);
  listener_ = bound_socket(SOCK_STREAM | SOCK_NONBLOCK, "::", 8080);
  const int on = 1;
  check(::setsockopt(listener_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "set no delay");
  check(::listen(listener_.get(), 4096), "listen");
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void NumberingServer::run(const std::stop_token& stop) {
  const Poller poller;
  std::map<uint64_t, Session> sessions;
  uint64_t last_id = 0;
  poller.watch(listener_, 0);
  while (!stop.stop_requested()) {
    poller.poll([&](uint64_t id) {
      if (id != 0 && !sessions.at(id).serve(log_)) {
        sessions.erase(id);
      }
      while (id == 0) {
        Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!socket) {
          break;
        }
        poller.watch(socket, ++last_id);
        sessions[last_id].socket = std::move(socket);
      }
    });
  }
}

std::vector<uint8_t> NumberingServer::take_log() {
  thread_ = {};
  return std::move(log_);
}

}  // namespace tollgate::lab
