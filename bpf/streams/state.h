// The maps of the programs that follow streams, besides those that they share with the rest.
#pragma once

#include "memo.h"
#include "tollgate/tcp/connection.h"

const volatile __u32 seat_set_count = 1;

struct {
  SHARED_ARRAY(struct tg_seats, 1);  // the loader sets the lengths
} tg_seats SEC(".maps");

struct {
  SHARED_ARRAY(struct tg_connection, 1);
} tg_connections SEC(".maps");

struct {
  SHARED_ARRAY(struct tg_streams, 1);
} tg_streams SEC(".maps");

enum action { FORWARD, DROP, ANSWER, RESET_CLIENT, RESET_SERVER };

// Everything about the segment in hand. The stack is too small for it.
struct work {
  struct tg_segment segment;
  __u32 ip_at;
  __u32 tcp_at;
  __u32 payload_at;
  __u32 cursor;       // how much of the payload has been read
  __u32 window_from;  // where in the payload the reader's window starts

  __u32 run_length;  // of refused requests, one after another in it
  __u32 run_from;

  // What is to become of it.
  __u32 kept;  // of its payload
  __u32 new_seq;
  __u32 ack_shift;
  __u32 new_ack;
  __u8 new_flags;
  __u8 action;

  __u8 is_odd;  // fragmented, or behind too many tags to answer
  __u8 has_rare_options;
  __u8 has_multipath;
  __u8 window_scale;
  __u8 mode;
  __u8 is_watched;
  __u8 is_enforced;
  __u8 is_strict;  // enforced on a connection that has been followed from its start

  __u8 tcp[64 + 8] __attribute__((aligned(8)));
  struct tg_request request;
  struct tg_outgoing out;
};

// Neither program runs inside the other on one CPU, but nothing else promises so.
enum { RECEIVING, SENDING, DIRECTIONS };

struct {
  PER_CPU_ARRAY(struct work, DIRECTIONS);
} tg_work SEC(".maps");

TG_INLINE struct tg_streams* streams(void) { return map_entry(&tg_streams, 0); }

TG_INLINE void count_event(enum tg_stream_counter counter) {
  struct tg_streams* shared = streams();
  if (shared) {
    __sync_fetch_and_add(&shared->counts[counter], 1);
  }
}

// Never 0.
TG_INLINE __u32 ticks_now(void) { return memo_now() | 1; }

TG_INLINE bool has_passed(__u32 since, __u64 milliseconds) {
  return (__u64)(ticks_now() - since) * tick_ns >= milliseconds * 1000000;
}
