// How a connection gets its seat.
//
// Egress notes each SYN-ACK among the memos, where a flood only pushes out other notes. The seat is
// taken when the client answers that, so the connection is real and egress is known to see it.
#pragma once

#include "streams/outcomes.h"
#include "streams/table.h"

// Longer than the stack waits for the last step of a handshake.
enum { HANDSHAKE_SECONDS = 300 };

// The window has a note of its own, in the same set.
TG_INLINE __u64 window_note(__u64 hash) { return hash ^ 1; }

TG_FUNCTION int note_handshake(struct work* work, struct tg_connection* earlier, __u64 hash) {
  if (!work) {
    return 0;
  }
  const struct tg_segment* segment = &work->segment;
  if (earlier && earlier->server_first == segment->seq + 1) {
    return 0;
  }
  if (earlier) {
    vacate_seat(earlier);
  }
  if (work->is_watched) {
    const __u32 scale = work->has_rare_options ? work->window_scale % 16 : 0;
    memo_write(MEMO_HANDSHAKE, window_note(hash), HANDSHAKE_SECONDS, segment->window >> scale);
    memo_write(MEMO_HANDSHAKE, hash, HANDSHAKE_SECONDS,
               (__u64)segment->ack << 32 | (segment->seq + 1));
  }
  return 0;
}

TG_INLINE void erase(struct memo* memo) {
  if (memo) {
    memo->expires = memo_now();
  }
}

// Returns the index of the connection, now locked, or else NO_SEAT with the action in `work`.
TG_FUNCTION int complete_handshake(const struct tg_ruleset* rules, struct work* work, __u64 hash) {
  enum { WINDOW_IF_FORGOTTEN = 1024 };
  if (!rules || !work || work->segment.flags & TG_RST) {
    return NO_SEAT;
  }
  struct memo* note = memo_find(MEMO_HANDSHAKE, hash);
  const __u64 firsts = note ? TG_LOAD(note->value) : 0;
  if (!note || (__u32)firsts != work->segment.ack) {
    if (work->segment.length) {
      count_event(TG_UNFOLLOWED);
    }
    return NO_SEAT;
  }
  const int index = seat_connection(&work->request.flow, hash);
  struct tg_connection* connection = map_entry(&tg_connections, index);
  if (index == SEAT_CONTESTED) {
    work->action = work->is_enforced && work->segment.length ? DROP : FORWARD;
    return NO_SEAT;
  }
  if (!connection && tg_note_unread(THIS_HOST, rules, &work->request, 1) && work->is_enforced) {
    work->action = RESET_CLIENT;
    return NO_SEAT;
  }
  struct memo* window = memo_find(MEMO_HANDSHAKE, window_note(hash));
  if (connection) {
    connection->read_to = connection->server_acked = firsts >> 32;
    connection->client_acked = connection->server_sent = connection->server_first = firsts;
    connection->server_window = window ? window->value : WINDOW_IF_FORGOTTEN;
  }
  erase(note);
  erase(window);
  return index;
}

// A connection whose handshake was not seen is seated when its server begins a response.
TG_FUNCTION int adopt(struct __sk_buff* context, struct work* work, __u64 hash) {
  __u64 first = 0;
  if (!work || !work->is_watched || work->segment.length < sizeof(first) ||
      !frame_copy((struct frame){false, context}, work->payload_at, &first, sizeof(first)) ||
      tg_first_bytes(first, 7) != TG_WORD("HTTP/1.")) {
    return NO_SEAT;
  }
  const int index = seat_connection(&work->request.flow, hash);
  struct tg_connection* connection = map_entry(&tg_connections, index);
  if (connection) {
    connection->phase = TG_LOST;
    connection->has_requests = true;
    connection->read_to = connection->server_acked = work->segment.ack;
    connection->client_acked = connection->server_sent = work->segment.seq;
  }
  return index;
}
