#pragma once

#include <bpf/bpf.h>

#include "base/error.h"

namespace tollgate {

// `Info` is bpf_map_info, bpf_prog_info or bpf_link_info, to suit the descriptor.
template <typename Info>
Info info_of(int fd) {
  Info info{};
  uint32_t size = sizeof(info);
  check(bpf_obj_get_info_by_fd(fd, &info, &size), "inspect a BPF object");
  return info;
}

}  // namespace tollgate
