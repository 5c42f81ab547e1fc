#include "web/api_user.h"

#include <thread>

#include "lab/sockets.h"

namespace tollgate::lab {

ApiUser::ApiUser(std::string key, double per_second)
    : key_(std::move(key)),
      per_second_(per_second),
      socket_(connect_within(1000, "127.0.0.1", "127.0.0.1", 8000)) {}

// An answer this short comes in one piece.
void ApiUser::ask() {
  send_to(socket_, {"127.0.0.1", 8000},
          fmt::format("GET /v1/items HTTP/1.1\r\nHost: api\r\nX-API-Key: {}\r\n\r\n", key_));
  ++sent;
  std::string answer = receive_within(5000, socket_);
  if (answer.starts_with("HTTP/1.1 200")) {
    ++served;
  } else if (answer.starts_with("HTTP/1.1 429")) {
    last_refusal = std::move(answer);
  } else {
    throw Error("the balancer answered {:?}", answer);
  }
}

void ApiUser::run_for(Nanos time, const std::vector<ApiUser*>& users) {
  for (ApiUser* user : users) {
    user->sent = user->served = 0;
  }
  const Nanos start = monotonic_now();
  for (Nanos passed = 0; passed < time; passed = monotonic_now() - start) {
    for (ApiUser* user : users) {
      while (static_cast<double>(user->sent) < user->per_second_ * to_seconds(passed)) {
        user->ask();
      }
    }
    std::this_thread::sleep_for(to_duration(200 * kMicrosecond));
  }
}

}  // namespace tollgate::lab
