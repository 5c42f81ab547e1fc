// Copying headers out of a frame, wherever in its buffers they lie.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "tollgate/core/portable.h"

struct frame {
  bool received;  // `context` is XDP's, or else tc's
  void* context;
};

TG_INLINE bool frame_copy(struct frame frame, __u32 offset, void* to, __u32 size) {
  return !(frame.received ? bpf_xdp_load_bytes(frame.context, offset, to, size)
                          : bpf_skb_load_bytes(frame.context, offset, to, size));
}

TG_INLINE __u32 frame_length(struct frame frame) {
  return frame.received ? bpf_xdp_get_buff_len(frame.context)
                        : ((struct __sk_buff*)frame.context)->len;
}
