// Finding, seating and locking connections.
//
// Both programs change a connection, perhaps on two CPUs at once, and they call helpers meanwhile,
// which bpf_spin_lock forbids. So the lock is a word of our own. A holder cannot be interrupted by
// the other program, and whoever waits too long drops its packet, which TCP sends again.
#pragma once

#include "streams/state.h"

enum { SPINS = 256, NO_SEAT = -1, SEAT_CONTESTED = -2 };

TG_FUNCTION int spin_for(struct tg_connection* connection) {
  TG_NO_UNROLL
  for (int spin = 0; connection && spin < SPINS; spin++) {
    if (!TG_LOAD(connection->lock)) {
      return TG_CAS(connection->lock, 0U, 1U);
    }
  }
  return false;
}

TG_FUNCTION int wait_for(struct tg_connection* connection) {
  TG_NO_UNROLL
  for (int spin = 0; spin < SPINS; spin++) {
    if (spin_for(connection)) {
      return true;
    }
  }
  return false;
}

TG_INLINE bool lock(struct tg_connection* connection) {
  return TG_LIKELY(TG_CAS(connection->lock, 0U, 1U)) || wait_for(connection);
}

// An exchange, since a plain store would not order what came before it on every architecture.
TG_INLINE void unlock(struct tg_connection* connection) {
  __sync_lock_test_and_set(&connection->lock, 0U);
}

TG_INLINE __u64 hash_of_flow(const struct tg_flow* flow) {
  return memo_hash(&flow->peer, &flow->destination, (__u32)flow->peer_port << 16 | flow->port);
}

TG_INLINE bool is_same_flow(const struct tg_flow* a, const struct tg_flow* b) {
  __u64 difference = 0;
  TG_UNROLL
  for (__u64 at = 0; at < sizeof(*a); at += 8) {
    difference |= tg_word_at((const char*)a + at) ^ tg_word_at((const char*)b + at);
  }
  return !difference;
}

TG_INLINE __u32 tag_of_flow(__u64 hash) { return (__u32)hash | 1; }

// A flow sits in the first of its two sets unless that is full.
TG_INLINE __u32 seat_set_of(__u64 hash, int choice) {
  return ((choice ? hash * 0x9e3779b97f4a7c15ULL : hash) >> 32) * seat_set_count >> 32;
}

TG_INLINE struct tg_connection* find_connection(const struct tg_flow* flow, __u64 hash) {
  TG_NO_UNROLL
  for (int choice = 0; choice < 2; choice++) {
    const __u32 set = seat_set_of(hash, choice);
    const struct tg_seats* seats = map_entry(&tg_seats, set);
    TG_NO_UNROLL
    for (int way = 0; seats && way < TG_SEATS; way++) {
      if (TG_LOAD(seats->tags[way]) == tag_of_flow(hash)) {
        struct tg_connection* connection = map_entry(&tg_connections, set * TG_SEATS + way);
        if (connection && is_same_flow(&connection->flow, flow)) {
          return connection;
        }
      }
    }
  }
  return NULL;
}

enum { FINISHED_SECONDS = 5, UNPROVEN_SECONDS = 300, IDLE_SECONDS = 3600, ALTERED_SECONDS = 86400 };

// How long a silent connection keeps its seat. One that was never altered can do without.
TG_INLINE __u32 tenure_of(const struct tg_connection* connection) {
  if (tg_is_finished(connection)) {
    return connection->is_altered ? FINISHED_SECONDS : 0;
  }
  if (connection->server_finished || connection->server_leaving ||
      connection->phase == TG_CLOSING) {
    return UNPROVEN_SECONDS;
  }
  if (connection->is_altered) {
    return connection->is_confirmed ? ALTERED_SECONDS : IDLE_SECONDS;
  }
  return connection->is_confirmed ? IDLE_SECONDS : UNPROVEN_SECONDS;
}

TG_INLINE void renew_seat(struct tg_connection* connection) {
  const __u32 tenure = tenure_of(connection);
  if (TG_LIKELY(tenure == connection->tenure && !has_passed(connection->renewed_at, 1000))) {
    return;
  }
  struct tg_seats* seats = map_entry(&tg_seats, connection->seat / TG_SEATS);
  connection->tenure = tenure;
  connection->renewed_at = ticks_now();
  if (seats) {
    TG_STORE(seats->expiries[connection->seat % TG_SEATS],
             ((memo_now() + memo_ticks(tenure)) & ~1U) | (tenure <= FINISHED_SECONDS));
  }
}

TG_INLINE void vacate_seat(const struct tg_connection* connection) {
  struct tg_seats* seats = map_entry(&tg_seats, connection->seat / TG_SEATS);
  if (seats) {
    TG_STORE(seats->tags[connection->seat % TG_SEATS], 0);
  }
}

// The tick count wraps, so a seat that seems to last longer than any can is ancient.
TG_INLINE bool is_vacant(const struct tg_seats* seats, __u64 way, bool if_finished) {
  const __u32 expiry = TG_LOAD(seats->expiries[tg_index(way, TG_SEATS)]);
  return !TG_LOAD(seats->tags[tg_index(way, TG_SEATS)]) || (if_finished && expiry & 1) ||
         (expiry & ~1U) - memo_now() - 1 >= memo_ticks(ALTERED_SECONDS);
}

TG_FUNCTION int find_vacancy(__u32 set, __u32 if_finished) {
  const struct tg_seats* seats = map_entry(&tg_seats, set);
  TG_NO_UNROLL
  for (int way = 0; seats && way < TG_SEATS; way++) {
    if (is_vacant(seats, way, if_finished)) {
      return (int)(set * TG_SEATS + way);
    }
  }
  return NO_SEAT;
}

// Returns the index of a new connection, which is locked, or one of the two negative numbers.
TG_FUNCTION int seat_connection(const struct tg_flow* flow, __u64 hash) {
  int index = NO_SEAT;
  TG_NO_UNROLL
  for (int attempt = 0; attempt < 4 && index < 0; attempt++) {
    index = find_vacancy(seat_set_of(hash, attempt % 2), attempt / 2);
  }
  if (!flow || index < 0) {
    count_event(TG_TABLE_FULL);
    return NO_SEAT;
  }
  struct tg_connection* connection = map_entry(&tg_connections, index);
  struct tg_seats* seats = map_entry(&tg_seats, (__u32)index / TG_SEATS);
  struct tg_streams* shared = streams();
  if (!connection || !seats || !shared || !lock(connection)) {
    return SEAT_CONTESTED;
  }
  if (!is_vacant(seats, index, true) || find_connection(flow, hash)) {
    unlock(connection);
    return SEAT_CONTESTED;
  }
  __builtin_memset(&connection->flow, 0,
                   offsetof(struct tg_connection, pieces) - offsetof(struct tg_connection, flow));
  connection->seat = index;
  connection->flow = *flow;
  connection->server_idle_since = ticks_now();
  renew_seat(connection);
  TG_STORE(seats->tags[tg_index(index, TG_SEATS)], tag_of_flow(hash));
  TG_STORE(shared->tick_offset, memo_now() - (__u32)(tg_host_now_ns(THIS_HOST) / tick_ns));
  return index;
}

// Locks what find_connection found. False if that fails, or the seat has changed hands meanwhile.
TG_INLINE bool lock_found(struct tg_connection* connection, const struct tg_flow* flow) {
  if (!lock(connection)) {
    return false;
  }
  if (TG_UNLIKELY(!is_same_flow(&connection->flow, flow))) {
    unlock(connection);
    return false;
  }
  return true;
}

TG_INLINE void release(struct tg_connection* connection) {
  renew_seat(connection);
  unlock(connection);
}
