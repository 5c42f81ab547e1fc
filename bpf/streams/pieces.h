// Making sure that the server gets the bytes which the parser read.
//
// The stack may discard a segment after XDP has parsed it, and the client may then send other bytes
// in its place. So whatever was read, which leaves out most of a body, is remembered by a keyed
// hash until the server acknowledges it, and only the same bytes may be sent again meanwhile.
#pragma once

#include "streams/wire.h"

TG_INLINE struct tg_piece* piece_at(struct tg_connection* connection, __u64 place) {
  return &connection->pieces[tg_index(connection->first_piece + place, TG_PIECES)];
}

TG_INLINE bool is_acknowledged(const struct tg_connection* connection,
                               const struct tg_piece* piece) {
  return !tg_before(tg_server_has(connection), piece->end);
}

// A retransmission can be checked only if it holds a whole piece. A segment that is larger than
// the window may be several that were merged, and would then come again in its parts.
enum { SMALL_PIECE = TG_WINDOW_ROOM / 2 };

TG_INLINE __u64 piece_bytes(const struct work* work) {
  return work->segment.length > TG_WINDOW ? SMALL_PIECE : TG_WINDOW_ROOM;
}

// NH, the universal hash of UMAC, over part of the window. Never 0.
TG_INLINE __u64 hash_piece(const struct tg_reader* reader, __u64 from, __u64 count) {
  const struct tg_streams* shared = streams();
  const __u64 last = tg_unknown((count - 1) / 8);
  __u64 hash = 0;
  if (!shared) {
    return 1;
  }
  TG_NO_UNROLL
  for (__u64 word = 0; word < TG_WINDOW / 8 && word < last; word++) {
    const __u64 keyed = tg_word(reader, from + 8 * word) + shared->piece_keys[word];
    hash += (keyed >> 32) * (__u32)keyed;
  }
  const __u64 keyed = tg_first_bytes(tg_word(reader, from + 8 * last), count - 8 * last) +
                      shared->piece_keys[tg_index(last, TG_WINDOW_ROOM / 8)];
  return (hash + (keyed >> 32) * (__u32)keyed) | 1;
}

TG_FUNCTION int remember_piece(struct work* work, struct tg_connection* connection, __u32 from) {
  if (!work || !connection) {
    return 0;
  }
  const struct tg_reader* reader = &work->request.reader;
  const __u64 count = tg_least(reader->at - from, piece_bytes(work));
  const __u32 start = work->segment.seq + work->window_from + from;
  if (TG_UNLIKELY(connection->piece_count == TG_PIECES)) {
    if (!is_acknowledged(connection, piece_at(connection, 0))) {
      struct tg_piece* last = piece_at(connection, TG_PIECES - 1);
      last->end = start + count;
      last->hash = 0;
      return 0;
    }
    connection->first_piece++;
    connection->piece_count--;
  }
  *piece_at(connection, connection->piece_count++) =
      (struct tg_piece){start, start + count, hash_piece(reader, from, count)};
  return 0;
}

// Remembers what has been read of the window, and closes it.
TG_INLINE void remember_window(struct work* work, struct tg_connection* connection) {
  const __u64 read = connection->phase == TG_SWALLOWING ? 0 : work->request.reader.at;
  if (read) {
    remember_piece(work, connection, 0);
  }
  if (TG_UNLIKELY(read > piece_bytes(work))) {
    remember_piece(work, connection, SMALL_PIECE);
  }
  close_window(work);
}

TG_INLINE void forget_acknowledged_pieces(struct tg_connection* connection) {
  if (is_acknowledged(connection, piece_at(connection, connection->piece_count - 1))) {
    connection->first_piece = 0;
    connection->piece_count = 0;
  }
}

// For what was read but is not being passed on after all.
TG_FUNCTION int forget_unsent_pieces(struct tg_connection* connection) {
  TG_NO_UNROLL
  for (int count = 0; connection && count < TG_PIECES && connection->piece_count; count++) {
    struct tg_piece* last = piece_at(connection, connection->piece_count - 1);
    if (tg_before(last->start, connection->read_to)) {
      last->end = tg_before(connection->read_to, last->end) ? connection->read_to : last->end;
      break;
    }
    connection->piece_count--;
  }
  return 0;
}

// Cuts the segment short of the piece unless it holds all of it, unchanged. False if it did cut.
TG_FUNCTION int check_piece(struct xdp_md* context, struct work* work,
                            struct tg_connection* connection, __u32 place) {
  if (!work || !connection) {
    return false;
  }
  const struct tg_piece* piece = piece_at(connection, place);
  const __s32 from = (__s32)(piece->start - work->segment.seq);
  const __s32 to = (__s32)(piece->end - work->segment.seq);
  if (is_acknowledged(connection, piece) || to <= 0 || from >= (__s32)work->kept) {
    return true;
  }
  if (from >= 0 && to <= (__s32)work->kept && piece->hash &&
      load_window((struct frame){true, context}, work, from, to - from) &&
      hash_piece(&work->request.reader, 0, to - from) == piece->hash) {
    return true;
  }
  work->kept = from > 0 ? from : 0;
  return false;
}

// A duplicate that cannot be checked can be left out, since the server will soon acknowledge the
// original. False if it has not for so long that it must have discarded that.
TG_FUNCTION int check_pieces(struct xdp_md* context, struct work* work,
                             struct tg_connection* connection) {
  enum { PATIENCE_MILLISECONDS = 2000 };
  if (!work || !connection) {
    return true;
  }
  TG_NO_UNROLL
  for (__u32 place = 0; place < TG_PIECES && place < connection->piece_count; place++) {
    if (!check_piece(context, work, connection, place)) {
      connection->doubted_since = connection->doubted_since ?: ticks_now();
      return !has_passed(connection->doubted_since, PATIENCE_MILLISECONDS);
    }
  }
  return true;
}
