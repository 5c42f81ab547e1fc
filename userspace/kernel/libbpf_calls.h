#pragma once

#include <bpf/bpf.h>

#include <cstring>

#include "base/handles.h"

namespace tollgate {

// An options struct of libbpf's. It rejects one with anything in its padding, which neither an
// initialiser nor a copy is bound to clear.
template <typename Fields>
struct Options : Fields {
  Options() {
    std::memset(static_cast<Fields*>(this), 0, sizeof(Fields));
    this->sz = sizeof(Fields);
  }

  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;
};

// `Info` is bpf_map_info, bpf_prog_info or bpf_link_info, to suit the descriptor.
template <typename Info>
Info info_of(int fd) {
  Info info{};
  uint32_t size = sizeof(info);
  check(bpf_obj_get_info_by_fd(fd, &info, &size), "inspect a BPF object");
  return info;
}

template <typename T>
Mapped<T> map_array(int fd) {
  return {duplicate(fd), info_of<bpf_map_info>(fd).max_entries};
}

}  // namespace tollgate
