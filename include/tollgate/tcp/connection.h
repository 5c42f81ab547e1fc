// What is known of each TCP connection to a port under a rule for requests.
//
// A refused request is withheld from the server, and its reply is inserted into what the client
// receives, so the two ends count bytes differently from then on. One offset for each direction is
// enough, because a reply is inserted only when each end has all that the other sent before it:
// whatever is sent again from before that point is a duplicate wherever it lands behind it.
#pragma once

#include "tollgate/tcp/segment.h"

enum tg_phase {
  TG_FOLLOWING,
  TG_SWALLOWING,  // the rest of a refused request
  TG_LOST,        // where requests begin is not known
  TG_TUNNEL,      // after an upgrade
  TG_CLOSING,     // tollgate speaks for the server, and then resets it
};

enum { TG_PIECES = 16, TG_SEATS = 16 };

// A client that is served this often while its connection is lost is keeping it so.
enum { TG_SUSPICION_PER_MISS = 4, TG_MOST_SUSPICION = 16 * TG_SUSPICION_PER_MISS };

// Bytes that the parser has read and the server has yet to acknowledge.
struct tg_piece {
  __u32 start;
  __u32 end;
  __u64 hash;  // 0 if pieces had to be joined
};

struct tg_connection {
  __u32 lock;
  __u32 seat;
  struct tg_flow flow;

  // In the client's numbering.
  __u32 read_to;
  __u32 client_acked;
  __u32 reply_end;
  __u32 held_from;  // the most that may be acknowledged without the reply
  // In the server's.
  __u32 server_sent;
  __u32 server_acked;
  __u32 server_first;

  __u32 withheld;
  __u32 inserted;
  __u32 reply_length;
  __u16 text_length;  // the reply is its text, once for each request in a run
  __u16 server_window;
  __u32 server_timestamp;
  __u32 owed;   // responses
  __u64 heads;  // a bit for each of those that answers HEAD, the next one lowest

  // In ticks; 0 is "not since".
  __u32 server_idle_since;
  __u32 renewed_at;
  __u32 refusal_held_since;
  __u32 doubted_since;
  __u32 tenure;

  __u8 phase;
  __u8 is_altered;
  __u8 is_spliced;  // the client has acknowledged nothing past the last reply
  __u8 is_guessed;  // it was joined midway
  __u8 is_blind;    // where responses end is not known
  __u8 is_confirmed;
  __u8 is_counted_unread;
  __u8 is_aborted;
  __u8 has_requests;
  __u8 has_timestamps;
  __u8 client_finished;
  __u8 client_reset;
  __u8 server_finished;
  __u8 server_reset;      // by either of them
  __u8 server_leaving;    // it has tried to speak while a request was being swallowed
  __u8 server_rested;     // while lost: the last thing that it sent was a whole response
  __u8 server_disagrees;  // it has answered what was taken for a body
  __u8 has_said_close;
  __u8 fin_forged;
  __u8 suspicion;
  __u8 first_piece;
  __u8 piece_count;
  __u16 upgrade;  // what the request that asked for one said, while its response is owed
  struct tg_refusal refusal;
  __u32 interface;

  struct tg_framing request;
  struct tg_framing response;
  struct tg_piece pieces[TG_PIECES];
  struct tg_link link;
  union {
    struct tg_head head;  // of a request that goes on in the next segment
    struct tg_reply_text reply;
  };
};

// Connection `set * TG_SEATS + way` is found through this. Its seat is taken by another only once
// it has expired or, if there is no other room, finished.
struct tg_seats {
  __u32 tags[TG_SEATS];
  __u32 expiries[TG_SEATS];  // in ticks, and odd if finished
};

enum tg_stream_mode {
  TG_RUNNING,
  TG_ENDING,    // nothing more is refused, and altered connections are closed between requests
  TG_ABORTING,  // they are reset
};

enum tg_stream_counter {
  TG_TABLE_FULL,
  TG_UNFOLLOWED,
  TG_ABORTS,
  TG_BAD_REQUESTS,
  TG_STREAM_COUNTERS
};

struct tg_streams {
  // Those with a rule, and those that still have altered connections.
  __u64 ports[TG_PORTS / 64];
  __u64 piece_keys[TG_WINDOW_ROOM / 8];
  __u64 mode;
  __u64 padding[7];
  __u64 counts[TG_STREAM_COUNTERS];
  __u64
      tick_offset;  // from CLOCK_MONOTONIC in ticks to the tick count, which user space cannot read
};

TG_INLINE __u32 tg_sent_to_client(const struct tg_connection* connection) {
  return connection->server_sent + connection->inserted;
}

// In the client's numbering.
TG_INLINE __u32 tg_server_has(const struct tg_connection* connection) {
  return connection->server_acked + connection->withheld;
}

TG_INLINE bool tg_reply_is_pending(const struct tg_connection* connection) {
  return connection->is_spliced && tg_before(connection->client_acked, connection->reply_end);
}

TG_INLINE __u32 tg_reply_start(const struct tg_connection* connection) {
  return connection->reply_end - connection->reply_length;
}

// Whether the server could close it now without anything being lost.
TG_INLINE bool tg_is_between_requests(const struct tg_connection* connection) {
  return connection->phase == TG_FOLLOWING && !connection->owed && !connection->is_blind &&
         connection->request.state == TG_AT_START && !connection->server_finished &&
         !tg_reply_is_pending(connection);
}

TG_INLINE bool tg_is_finished(const struct tg_connection* connection) {
  return connection->server_reset || connection->client_reset ||
         (connection->client_finished && connection->server_finished &&
          connection->client_acked == tg_sent_to_client(connection));
}
