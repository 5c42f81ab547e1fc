#include "kernel/connections.h"

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include "base/crypto.h"
#include "base/time.h"
#include "kernel/libbpf_calls.h"

namespace tollgate {
namespace {

constexpr Nanos kProdEvery = 50 * kMillisecond;
constexpr Nanos kTimeToFinishResponses = 3 * kSecond;
constexpr Nanos kTimeToAbort = 3 * kSecond;

Fd open_packet_socket() {
  return Fd(check(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "open a packet socket"));
}

// An idle connection has no packet for the programs to act on, so this sends the client one in the
// server's name. Egress puts a FIN on a bare acknowledgement. An old byte draws an acknowledgement
// from the client, which XDP turns into a reset.
void prod(const Fd& socket, const tg_connection& connection, bool to_abort) {
  tg_outgoing out{.segment = {.seq = to_abort ? connection.client_acked - connection.inserted - 2
                                              : connection.server_sent,
                              .ack = connection.server_acked,
                              .length = to_abort ? 1U : 0U,
                              .timestamp = connection.server_timestamp,
                              .window = connection.server_window,
                              .flags = TG_ACK,
                              .has_timestamps = connection.has_timestamps},
                  .link = connection.link};
  const tg_reply_text nothing{};
  tg_write_frame(&connection.flow, &out, &nothing);
  const uint32_t headers = tg_header_bytes(&connection.flow, &out);
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_ifindex = static_cast<int>(connection.interface)};
  // If the interface has gone, so has the connection.
  std::ignore =
      ::sendto(socket.get(), out.bytes + TG_PAYLOAD_AT - headers, headers + out.segment.length,
               MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address), sizeof(address));
}

}  // namespace

Connections::Connections(int streams, int seats, int connections)
    : shared_(map_array<tg_streams>(streams)),
      seats_(map_array<tg_seats>(seats)),
      connections_(map_array<tg_connection>(connections)) {
  for (__u64& key : shared_->piece_keys) {
    key = key != 0 ? key : secret_random();
  }
}

std::optional<Connections> Connections::pinned_in(const Pins& pins) {
  const Fd streams = pins.open("tg_streams");
  const Fd seats = pins.open("tg_seats");
  const Fd connections = pins.open("tg_connections");
  if (!streams || !seats || !connections ||
      info_of<bpf_map_info>(connections.get()).value_size != sizeof(tg_connection)) {
    return std::nullopt;
  }
  return Connections(streams.get(), seats.get(), connections.get());
}

void Connections::for_each_open(const auto& visit) const {
  const auto now =
      static_cast<uint32_t>(monotonic_now() / kernel_tick() + TG_LOAD(shared_->tick_offset));
  size_t index = 0;
  for (const tg_seats& set : seats_.all()) {
    for (size_t way = 0; way < TG_SEATS; ++way, ++index) {
      const uint32_t expiry = set.expiries[way];
      if (set.tags[way] != 0 && expiry % 2 == 0 && tg_before(now, expiry)) {
        visit(index);
      }
    }
  }
}

Ports Connections::prod_altered(const Ports& spared) const {
  Ports ports;
  Fd socket;
  for_each_open([&](size_t index) {
    const tg_connection connection = connections_.all()[index];
    if (connection.is_altered == 0 || spared[connection.flow.port]) {
      return;
    }
    ports.set(connection.flow.port);
    if (!socket) {
      socket = open_packet_socket();
    }
    if (tg_is_between_requests(&connection)) {
      prod(socket, connection, false);
    }
  });
  return ports;
}

// What was known of a connection stops being true as soon as a packet goes by unseen.
void Connections::vacate(const Ports& ports) {
  size_t index = 0;
  for (tg_seats& set : seats_.all()) {
    for (__u32& tag : set.tags) {
      if (tag != 0 && ports[connections_.all()[index].flow.port]) {
        TG_STORE(tag, 0);
      }
      ++index;
    }
  }
}

bool Connections::follow(const Ports& ports) {
  Ports before;
  static_assert(sizeof(before) == sizeof(shared_->ports));
  std::memcpy(static_cast<void*>(&before), shared_->ports, sizeof(before));
  if (before == ports) {
    return ports.any();
  }
  const Ports after = ports | (prod_altered(ports) & before);
  vacate(after & ~before);
  std::memcpy(shared_->ports, &after, sizeof(after));
  vacate(before & ~after);
  return after.any();
}

void Connections::end_altered() {
  const auto pause = [] { std::this_thread::sleep_for(to_duration(kProdEvery)); };
  TG_STORE(shared_->mode, TG_ENDING);
  const Nanos deadline = monotonic_now() + kTimeToFinishResponses;
  do {
    pause();
    if (prod_altered({}).none()) {
      return;
    }
  } while (monotonic_now() < deadline);

  // They count as finished once the server is reset, so the list is made first.
  std::vector<size_t> doomed;
  for_each_open([&](size_t index) {
    if (connections_.all()[index].is_altered != 0) {
      doomed.push_back(index);
    }
  });
  TG_STORE(shared_->mode, TG_ABORTING);
  const Fd socket = open_packet_socket();
  // The answer to one prod resets the server, and that to the next the client.
  for (const Nanos end = monotonic_now() + kTimeToAbort;
       !doomed.empty() && monotonic_now() < end;) {
    for (const size_t index : doomed) {
      prod(socket, connections_.all()[index], true);
    }
    pause();
    std::erase_if(
        doomed, [&](size_t index) { return TG_LOAD(connections_.all()[index].client_reset) != 0; });
  }
}

void Connections::resume() { TG_STORE(shared_->mode, TG_RUNNING); }

ConnectionCounts Connections::counts() const {
  ConnectionCounts counts{.seats = connections_.all().size(),
                          .events = std::to_array(shared_->counts)};
  for_each_open([&](size_t) { ++counts.open; });
  return counts;
}

}  // namespace tollgate
