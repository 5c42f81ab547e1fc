#include "kernel/egress.h"

#include <bpf/libbpf.h>

#include <optional>

#include "kernel/libbpf_calls.h"
#include "kernel/libbpf_log.h"

namespace tollgate {
namespace {

constexpr uint32_t kFirstHandle = 0x7467;
// The filter should run first, but a priority can hold filters of one kind only.
constexpr uint32_t kLastPriority = 8;

struct Hook : Options<bpf_tc_hook> {
  explicit Hook(int index, bpf_tc_attach_point side = BPF_TC_EGRESS) {
    ifindex = index;
    attach_point = side;
  }
};

struct Filter : Options<bpf_tc_opts> {
  Filter(Egress which, uint32_t place) {
    handle = kFirstHandle + static_cast<uint32_t>(which);
    priority = place;
  }
};

struct Found {
  uint32_t priority;
  uint32_t prog_id;
};

std::optional<Found> find_filter(const Hook& hook, Egress which) {
  for (uint32_t priority = 1; priority <= kLastPriority; ++priority) {
    if (Filter filter(which, priority); bpf_tc_query(&hook, &filter) == 0) {
      return Found{priority, filter.prog_id};
    }
  }
  return std::nullopt;
}

}  // namespace

bool ensure_egress(int interface_index, Egress which, int program) {
  const LibbpfLog log;
  Hook hook(interface_index);
  const std::optional<Found> present = find_filter(hook, which);
  if (present && present->prog_id == info_of<bpf_prog_info>(program).id) {
    return false;
  }
  int error = bpf_tc_hook_create(&hook);
  if (error == 0 || error == -EEXIST) {
    for (uint32_t priority = present ? present->priority : 1; priority <= kLastPriority;
         ++priority) {
      Filter filter(which, priority);
      filter.prog_fd = program;
      filter.flags = BPF_TC_F_REPLACE;
      error = bpf_tc_attach(&hook, &filter);
      if (error == 0) {
        break;
      }
    }
  }
  if (error != 0) {
    throw Error("cannot add the egress filter: {}", log.reason(error));
  }
  // An old-style ingress qdisc takes the place of clsact, and accepts the filter on its only side.
  if (find_filter(Hook(interface_index, BPF_TC_INGRESS), which)) {
    remove_egress(interface_index, which);
    throw Error("cannot add the egress filter: replace the interface's ingress qdisc with clsact");
  }
  return true;
}

// The qdisc stays, since others may have filters on it.
void remove_egress(int interface_index, Egress which) {
  const LibbpfLog log;
  const Hook hook(interface_index);
  if (const std::optional<Found> present = find_filter(hook, which)) {
    const Filter filter(which, present->priority);
    check(bpf_tc_detach(&hook, &filter), "remove the egress filter");
  }
}

}  // namespace tollgate
