// A daemon with the check service, and plain ways of asking it.
#pragma once

#include "lab/node.h"
#include "lab/sockets.h"
#include "support/testing.h"

namespace tollgate {

class Gateway : public testing::Test {
 protected:
  static constexpr uint16_t kPort = 8429;

  void start(const std::string& rules, std::vector<std::string> more = {}) {
    more.insert(more.end(), {"--check", "[::]:8429"});
    node.start(rules, more);
  }

  // From the machine's own loopback, which is trusted.
  [[nodiscard]] Fd connect(uint16_t port = kPort) const {
    const lab::Inside inside(node.netns);
    return lab::connect_within(5000, "127.0.0.1", "127.0.0.1", port);
  }

  static std::string exchange(const Fd& socket, std::string_view request) {
    check(::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL), "send");
    return lab::receive_within(15'000, socket);
  }

  [[nodiscard]] std::string ask(const std::string& fields) const {
    return exchange(connect(), "GET /check HTTP/1.1\r\nHost: tollgate\r\n" + fields + "\r\n\r\n");
  }

  [[nodiscard]] std::string allow(const std::string& body) const {
    const std::string answer = exchange(
        connect(),
        fmt::format("POST /v1/allow HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", body.size(), body));
    return status_of(answer) + " " + answer.substr(answer.find("\r\n\r\n") + 4);
  }

  static std::string status_of(const std::string& answer) {
    return answer.size() < 12 ? "nothing" : answer.substr(9, 3);
  }

  lab::Node node;
};

}  // namespace tollgate
