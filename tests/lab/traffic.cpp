#include "lab/traffic.h"

#include <thread>

namespace tollgate::lab {
namespace {

constexpr Nanos kLongestRun = 5 * kMinute;

}  // namespace

Traffic::Traffic(const std::vector<const Machine*>& machines, uint16_t port) {
  for (const Machine* machine : machines) {
    // Packets that wait for ARP are dropped past a small queue, which would read as limiting.
    const Fd prober = bound_socket(SOCK_DGRAM, machine->gateway, 0);
    const Inside inside(machine->netns);
    const Fd probed = bound_socket(SOCK_DGRAM, machine->address, 22);
    send_to(prober, {machine->address, 22}, "?");
    receive_within(5000, probed);
    targets_.emplace_back(machine->address, port);
    sinks_.push_back(bound_socket(SOCK_DGRAM, machine->address, port));
  }
}

Traffic::Client& Traffic::add_client(double rate) {
  const auto number = static_cast<int>(clients_.size());
  return clients_.emplace_back(bound_socket(SOCK_DGRAM, client_address(number + 1), 0),
                               static_cast<char>(number), rate);
}

void Traffic::send_one(Client& client) {
  send_to(client.socket, targets_[client.sent++ % targets_.size()], {&client.label, 1});
}

void Traffic::collect(int patience_ms) {
  std::this_thread::sleep_for(std::chrono::milliseconds(patience_ms));
  for (const Fd& sink : sinks_) {
    for (char label = 0; ::recv(sink.get(), &label, 1, MSG_DONTWAIT) == 1;) {
      ++clients_.at(static_cast<size_t>(label)).delivered;
    }
  }
}

void Traffic::send(Client& client, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) {
    send_one(client);
  }
  collect(20);
}

void Traffic::run_during(const std::function<void()>& action) {
  {
    const std::jthread sender([&](const std::stop_token& stop) {
      const Nanos start = monotonic_now();
      std::vector<double> sent(clients_.size());
      Nanos collected = 0;
      for (Nanos elapsed = 0; !stop.stop_requested() && elapsed < kLongestRun;
           elapsed = monotonic_now() - start) {
        for (size_t i = 0; i < clients_.size(); ++i) {
          for (; sent[i] < clients_[i].rate * to_seconds(elapsed); ++sent[i]) {
            send_one(clients_[i]);
          }
        }
        if (elapsed > collected + 100 * kMillisecond) {
          collected = elapsed;
          collect(0);
        }
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    });
    action();
  }
  collect(2);
}

void Traffic::run_for(Nanos duration) {
  run_during([&] { std::this_thread::sleep_for(to_duration(duration)); });
}

void Traffic::reset_counts() {
  for (Client& client : clients_) {
    client.sent = client.delivered = 0;
  }
}

}  // namespace tollgate::lab
