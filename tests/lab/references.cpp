#include "lab/references.h"

#include <numeric>
#include <vector>

#include "base/error.h"
#include "kernel/libbpf_calls.h"
#include "kernel/libbpf_log.h"
#include "kernel/xdp.h"
#include "lab/frame.h"
#include "references.skel.h"

namespace tollgate::lab {

References::References(uint32_t baseline_keys) {
  const LibbpfLog log;
  skeleton_.reset(references_bpf__open(), references_bpf__destroy);
  // An LRU map starts to evict before it is full, so it gets room to spare.
  if (!skeleton_ ||
      bpf_map__set_max_entries(skeleton_->maps.buckets, baseline_keys + baseline_keys / 8 + 4096) !=
          0 ||
      references_bpf__load(skeleton_.get()) != 0) {
    throw Error("cannot load the reference programs: {}", log.tail());
  }
}

int References::program(const char* name) const {
  return bpf_program__fd(bpf_object__find_program_by_name(skeleton_->obj, name));
}

Fd References::pass_all_on(const std::string& interface, XdpMode mode) const {
  Fd link = create_xdp_link(interface_index(interface), mode, program("pass_all"));
  check(link.get(), "attach to {}", interface);
  return link;
}

uint64_t References::passed() const {
  const uint32_t first = 0;
  std::vector<uint64_t> counts(static_cast<size_t>(libbpf_num_possible_cpus()));
  check(bpf_map__lookup_elem(skeleton_->maps.per_cpu, &first, sizeof(first), counts.data(),
                             counts.size() * sizeof(uint64_t), 0),
        "read a counter");
  return std::reduce(counts.begin(), counts.end());
}

void References::set_baseline_limit(double per_second, double burst) {
  skeleton_->data->ns_per_token = from_seconds(1 / per_second);
  skeleton_->data->burst_ns = from_seconds(burst / per_second);
}

void References::aim(int subject, uint32_t keys, bool zipf) {
  const uint32_t first = 0;
  check(bpf_map__update_elem(skeleton_->maps.subject, &first, sizeof(first), &subject,
                             sizeof(subject), 0),
        "aim the driver");
  skeleton_->data->key_count = keys;
  skeleton_->bss->zipf = zipf ? 1 : 0;
}

void References::drive(const std::string& frame, int packets) const {
  if (test_run(program("drive"), frame, packets) == XDP_ABORTED) {
    throw Error("the driver did not reach its subject");
  }
}

void References::drive_every_key(const std::string& frame) {
  skeleton_->bss->in_order = 1;
  drive(frame, static_cast<int>(skeleton_->data->key_count));
  skeleton_->bss->in_order = 0;
}

}  // namespace tollgate::lab
