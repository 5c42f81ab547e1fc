#include "web/numbering_client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <deque>

#include "base/time.h"
#include "lab/dice.h"
#include "lab/process.h"
#include "lab/sockets.h"
#include "web/exchanges.h"
#include "web/poller.h"

namespace tollgate::lab {
namespace {

// Seven losses in a row of a SYN take two minutes.
constexpr Nanos kHang = 3 * kMinute;
constexpr Nanos kSurelyNotIdle = 900 * kMillisecond;

struct Pooled {
  Fd socket;
  std::deque<Exchange> awaited;
  std::deque<std::string> unsent;
  std::string withheld_body;
  std::string received;
  Nanos progress_at = 0;
  Nanos server_busy_at = 0;  // the server has had work since
  Nanos asked_at = 0;
};

class Client {
 public:
  Client(const Machine& server, uint64_t count, size_t connections, uint64_t seed,
         ClientTally& tally)
      : server_(server),
        count_(count),
        seed_(seed),
        dice_(seed),
        pool_(connections),
        tally_(tally) {}

  void run() {
    for (size_t id = 0; id < pool_.size(); ++id) {
      reopen(id);
    }
    for (Nanos looked_at = 0; tally_.allowed + tally_.refused < count_;) {
      poller_.poll([&](uint64_t id) { serve(id); });
      if (monotonic_now() - looked_at > kSecond) {
        looked_at = monotonic_now();
        for (const Pooled& pooled : pool_) {
          if (!pooled.awaited.empty() && looked_at - pooled.progress_at > kHang) {
            tcp_info tcp{};
            socklen_t size = sizeof(tcp);
            ::getsockopt(pooled.socket.get(), IPPROTO_TCP, TCP_INFO, &tcp, &size);
            fail(pooled,
                 fmt::format("it hangs, with {} segments unacknowledged and a timer of {} ms",
                             tcp.tcpi_unacked, tcp.tcpi_rto / 1000));
          }
        }
      }
    }
  }

 private:
  [[noreturn]] static void fail(const Pooled& pooled, std::string_view what) {
    const Exchange& exchange = pooled.awaited.front();
    throw Error("request {} ({} {}): {}; received {:?}", exchange.number,
                exchange.is_allowed ? "allowed" : "refused", exchange.meaning.method, what,
                pooled.received.substr(0, 600));
  }

  // What was pipelined behind a close is sent again, and must not have been charged or served.
  void reopen(size_t id) {
    Pooled& pooled = pool_[id];
    for (const Exchange& exchange : pooled.awaited) {
      again_.push_back(exchange.number);
    }
    const SocketAddress address(dice_.one_in(3) ? server_.address6 : server_.address, 8080);
    pooled = {.socket = Fd(
                  check(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                        "open a socket")),
              .server_busy_at = monotonic_now()};
    const int on = 1;
    const int segment = dice_.pick<int>({200, 536, 1000, 1400, 1460, 1460});
    ::setsockopt(pooled.socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    ::setsockopt(pooled.socket.get(), IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof(segment));
    check(::connect(pooled.socket.get(), address.get(), address.size()) == 0 || errno == EINPROGRESS
              ? 0
              : -1,
          "connect");
    poller_.watch(pooled.socket, id);
    ++tally_.connections;
    ask(pooled);
  }

  void ask(Pooled& pooled) {
    pooled.asked_at = pooled.progress_at = monotonic_now();
    const size_t depth = dice_.one_in(30) ? dice_.between(2, 4) : 1;
    while (pooled.awaited.size() < depth && pooled.withheld_body.empty() &&
           (!again_.empty() || next_ < count_)) {
      Exchange& exchange =
          pooled.awaited.emplace_back(again_.empty() ? next_++ : again_.back(), seed_);
      again_.resize(std::max<size_t>(again_.size(), 1) - 1);
      exchange.is_ordinary &= depth == 1;
      if (exchange.meaning.expects_continue) {
        pooled.withheld_body = std::move(exchange.writes.back());
        exchange.writes.pop_back();
      }
      for (std::string& write : exchange.writes) {
        if (!pooled.unsent.empty() && &write == &exchange.writes.front() && dice_.one_in(2)) {
          pooled.unsent.back() += write;
        } else {
          pooled.unsent.push_back(std::move(write));
        }
      }
    }
  }

  // True once all of `expected` has come.
  static bool take(Pooled& pooled, std::string_view expected) {
    if (!expected.starts_with(std::string_view(pooled.received).substr(0, expected.size()))) {
      fail(pooled, fmt::format("expected {:?}", expected.substr(0, 600)));
    }
    if (pooled.received.size() < expected.size()) {
      return false;
    }
    pooled.received.erase(0, expected.size());
    pooled.progress_at = monotonic_now();
    return true;
  }

  bool take_response(Pooled& pooled) {
    Exchange& exchange = pooled.awaited.front();
    if (exchange.meaning.expects_continue && take(pooled, kContinue)) {
      exchange.meaning.expects_continue = false;
      pooled.unsent.push_back(std::exchange(pooled.withheld_body, ""));
    }
    if (exchange.meaning.expects_continue || !take(pooled, response_to(exchange.meaning))) {
      return false;
    }
    pooled.server_busy_at = pooled.asked_at;
    ++tally_.allowed;
    return true;
  }

  bool take_refusal(Pooled& pooled, bool& closes) {
    constexpr std::string_view kOpening = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: ";
    const Exchange& exchange = pooled.awaited.front();
    const size_t head_end = pooled.received.find("\r\n\r\n");
    if (head_end == std::string::npos) {
      return false;
    }
    if (!pooled.received.starts_with(kOpening)) {
      fail(pooled, "expected a refusal");
    }
    const uint64_t seconds = std::stoull(pooled.received.substr(kOpening.size(), 8));
    closes = pooled.received.find("Connection: close") < head_end;
    if (seconds > 86'400 ||
        seconds < 86'400 - (monotonic_now() - started_at_ + 5 * kMinute) / kSecond) {
      fail(pooled, "Retry-After is wrong");
    }
    if (closes && exchange.is_ordinary &&
        monotonic_now() - pooled.server_busy_at < kSurelyNotIdle) {
      fail(pooled, "the connection should have stayed open");
    }
    if (!take(pooled, refusal_of(exchange.meaning, seconds, closes))) {
      closes = false;
      return false;
    }
    ++tally_.refused;
    return true;
  }

  void serve(size_t id) {
    Pooled& pooled = pool_[id];
    const int state = read_all(pooled.socket, pooled.received);
    bool closes = false;
    while (!closes && !pooled.awaited.empty() && !pooled.received.empty() &&
           (pooled.awaited.front().is_allowed ? take_response(pooled)
                                              : take_refusal(pooled, closes))) {
      pooled.awaited.pop_front();
    }
    if (!pooled.received.empty() && (closes || pooled.awaited.empty())) {
      throw Error("bytes that answer no request: {:?}", pooled.received.substr(0, 600));
    }
    if (!closes && state != EAGAIN && !pooled.awaited.empty()) {
      fail(pooled, state == 0 ? "the connection closed" : describe_errno(state));
    }
    if (closes) {
      reopen(id);
    } else if (pooled.awaited.empty()) {
      ask(pooled);
    }
    while (!pooled.unsent.empty() && write_some(pooled.socket, pooled.unsent.front())) {
      pooled.unsent.pop_front();
    }
  }

  const Machine& server_;
  uint64_t count_;
  uint64_t seed_;
  Dice dice_;
  Poller poller_;
  std::vector<Pooled> pool_;
  uint64_t next_ = 0;
  std::vector<uint64_t> again_;
  Nanos started_at_ = monotonic_now();
  ClientTally& tally_;
};

}  // namespace

void send_numbered_requests(const Machine& server, uint64_t count, size_t connections,
                            uint64_t seed, ClientTally& tally) {
  Client(server, count, connections, seed, tally).run();
}

}  // namespace tollgate::lab
