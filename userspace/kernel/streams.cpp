#include "kernel/streams.h"

#include <bpf/libbpf.h>
#include <spdlog/spdlog.h>

#include "base/time.h"
#include "kernel/libbpf_calls.h"
#include "kernel/libbpf_log.h"
#include "streams.skel.h"

namespace tollgate {
namespace {

std::array<bpf_map*, 3> lasting_maps(const streams_bpf& skeleton) {
  return {skeleton.maps.tg_seats, skeleton.maps.tg_connections, skeleton.maps.tg_streams};
}

// With half of the seats taken, about one connection in 10,000 finds both of its sets full.
uint32_t seat_sets_for(size_t connections) {
  return static_cast<uint32_t>((2 * connections + TG_SEATS - 1) / TG_SEATS);
}

}  // namespace

Streams::Streams(const KernelTables& tables, const Pins* pins) : tables_(tables) {
  const LibbpfLog log;
  skeleton_.reset(streams_bpf__open(), streams_bpf__destroy);
  check(skeleton_ ? 0 : -1, "open the BPF programs for requests");
  auto& maps = skeleton_->maps;
  tables.lend_maps_to(skeleton_->obj);
  const uint32_t wanted_sets = seat_sets_for(tables.options().max_connections);
  check(bpf_map__set_max_entries(maps.tg_seats, wanted_sets), "size the table of connections");
  check(bpf_map__set_max_entries(maps.tg_connections, wanted_sets * TG_SEATS),
        "size the table of connections");
  if (pins != nullptr && Connections::pinned_in(*pins)) {
    for (bpf_map* map : lasting_maps(*skeleton_)) {
      check(bpf_map__reuse_fd(map, pins->open(bpf_map__name(map)).get()), "take over {}",
            bpf_map__name(map));
    }
  }
  if (bpf_map__max_entries(maps.tg_seats) != wanted_sets) {
    spdlog::warn("open connections cannot be moved, so --max-connections stays {} until `detach`",
                 bpf_map__max_entries(maps.tg_connections) / 2);
  }
  tables.copy_settings_to(*skeleton_->rodata);
  skeleton_->rodata->seat_set_count = bpf_map__max_entries(maps.tg_seats);
  if (const int error = streams_bpf__load(skeleton_.get()); error != 0) {
    throw Error("cannot load the BPF programs for requests: {}\n{}", describe_errno(-error),
                log.tail());
  }
  connections_ = std::make_unique<Connections>(
      bpf_map__fd(maps.tg_streams), bpf_map__fd(maps.tg_seats), bpf_map__fd(maps.tg_connections));
  connections_->resume();
  tables.pass_packets_on_to(bpf_program__fd(skeleton_->progs.tollgate_requests));
}

void Streams::pin(const Pins& pins) const {
  for (const bpf_map* map : lasting_maps(*skeleton_)) {
    pins.pin(bpf_map__name(map), bpf_map__fd(map));
  }
}

void Streams::retire(const Pins& pins) const {
  tables_.pass_packets_on_to(std::nullopt);
  for (const bpf_map* map : lasting_maps(*skeleton_)) {
    pins.unpin(bpf_map__name(map));
  }
}

int Streams::egress_program() const { return bpf_program__fd(skeleton_->progs.tollgate_responses); }

Ports watched_ports(const tg_ruleset& rules) {
  Ports ports;
  for (size_t port = 0; port < TG_PORTS; ++port) {
    ports[port] = rules.request_groups[port] != 0;
  }
  return ports;
}

}  // namespace tollgate
