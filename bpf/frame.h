// Reading headers out of a frame. The parser is written once and inlined for each kind of reader.
#pragma once

#include <bpf/bpf_helpers.h>
#include <linux/bpf.h>

#include "tollgate/core/portable.h"

enum reader {
  READ_IN_PLACE,  // fastest, but sees only the first buffer, which some drivers leave empty
  READ_XDP_COPY,
  READ_SKB_COPY,
};

struct frame {
  enum reader reader;
  void* context;
  const void* data;
  const void* data_end;
};

// Returns `size` bytes at `offset`, in place or copied to `scratch`, or null if they are not there.
TG_INLINE const void* frame_bytes(struct frame frame, __u32 offset, void* scratch, __u32 size) {
  if (frame.reader == READ_IN_PLACE) {
    return TG_LIKELY(frame.data + offset + size <= frame.data_end) ? frame.data + offset : NULL;
  }
  const long error = frame.reader == READ_XDP_COPY
                         ? bpf_xdp_load_bytes(frame.context, offset, scratch, size)
                         : bpf_skb_load_bytes(frame.context, offset, scratch, size);
  return error ? NULL : scratch;
}

// Whether the frame is at least `size` long, over all of its buffers.
TG_INLINE bool frame_reaches(struct frame frame, __u64 size) {
  if (frame.reader == READ_SKB_COPY) {
    return size <= ((struct __sk_buff*)frame.context)->len;
  }
  if (frame.reader == READ_IN_PLACE && TG_LIKELY(size <= (__u64)(frame.data_end - frame.data))) {
    return true;
  }
  return frame.reader == READ_XDP_COPY && size <= bpf_xdp_get_buff_len(frame.context);
}
