#include "kernel/egress.h"

#include <bpf/libbpf.h>

#include <optional>

#include "kernel/bpf_info.h"
#include "kernel/libbpf_log.h"

namespace tollgate {
namespace {

constexpr uint32_t kHandle = 0x7467;
// The filter should run first, but a priority can hold filters of one kind only.
constexpr uint32_t kLastPriority = 8;

bpf_tc_hook hook_on(int index) {
  return {.sz = sizeof(bpf_tc_hook), .ifindex = index, .attach_point = BPF_TC_EGRESS};
}

bpf_tc_opts filter_at(uint32_t priority) {
  return {.sz = sizeof(bpf_tc_opts), .handle = kHandle, .priority = priority};
}

std::optional<bpf_tc_opts> find_filter(const bpf_tc_hook& hook) {
  for (uint32_t priority = 1; priority <= kLastPriority; ++priority) {
    if (bpf_tc_opts filter = filter_at(priority); bpf_tc_query(&hook, &filter) == 0) {
      return filter;
    }
  }
  return std::nullopt;
}

}  // namespace

bool ensure_egress(int interface_index, int program) {
  const LibbpfLog log;
  bpf_tc_hook hook = hook_on(interface_index);
  const std::optional<bpf_tc_opts> present = find_filter(hook);
  if (present && present->prog_id == info_of<bpf_prog_info>(program).id) {
    return false;
  }
  int error = bpf_tc_hook_create(&hook);
  if (error == 0 || error == -EEXIST) {
    for (uint32_t priority = present ? present->priority : 1; priority <= kLastPriority;
         ++priority) {
      bpf_tc_opts filter = filter_at(priority);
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
  bpf_tc_hook ingress = hook;
  ingress.attach_point = BPF_TC_INGRESS;
  if (find_filter(ingress)) {
    remove_egress(interface_index);
    throw Error("cannot add the egress filter: replace the interface's ingress qdisc with clsact");
  }
  return true;
}

// The qdisc stays, since others may have filters on it.
void remove_egress(int interface_index) {
  const LibbpfLog log;
  const bpf_tc_hook hook = hook_on(interface_index);
  if (const std::optional<bpf_tc_opts> present = find_filter(hook)) {
    const bpf_tc_opts filter = filter_at(present->priority);
    check(bpf_tc_detach(&hook, &filter), "remove the egress filter");
  }
}

}  // namespace tollgate
