// A client's segments once its connection is being closed, by tollgate or by itself.
#pragma once

#include "streams/outcomes.h"

// A segment further than this from where the stream stands was not sent by the client.
TG_INLINE bool is_near(__u32 a, __u32 b) { return a - b + (1U << 26) < 1U << 27; }

TG_INLINE __u32 end_of(const struct tg_segment* segment) {
  return segment->seq + segment->length + (segment->flags & TG_FIN);
}

TG_INLINE enum action speak_for_server(struct work* work, struct tg_connection* connection) {
  const struct tg_segment* segment = &work->segment;
  if (!is_near(segment->seq, connection->read_to)) {
    return DROP;
  }
  if (segment->flags & TG_RST) {
    connection->client_reset = true;
    return connection->server_reset ? FORWARD : RESET_SERVER;
  }
  const bool is_pending = tg_reply_is_pending(connection);
  if (!connection->server_reset && (connection->is_aborted || (!is_pending && !segment->length))) {
    return RESET_SERVER;
  }
  if (connection->is_aborted) {
    return RESET_CLIENT;
  }
  if (tg_before(connection->read_to, end_of(segment)) && end_of(segment) != segment->seq) {
    withhold_up_to(connection, end_of(segment));
  }
  const bool wants_more = is_pending && segment->ack != tg_reply_start(connection);
  return (end_of(segment) != segment->seq || wants_more) && (!is_pending || segment->window)
             ? ANSWER
             : DROP;
}

TG_INLINE void close_without_reply(struct tg_connection* connection) {
  connection->phase = TG_CLOSING;
  connection->reply_end = tg_sent_to_client(connection);
  connection->reply_length = 0;
}

// No request may be served after a response that said "close" (RFC 9112, section 9.6).
TG_INLINE void ignore_after_close(struct work* work, struct tg_connection* connection) {
  if (connection->server_finished || connection->client_acked != tg_sent_to_client(connection)) {
    wait_or_abort(work, connection);
  } else {
    close_without_reply(connection);
    withhold_up_to(connection, end_of(&work->segment));
    work->action = ANSWER;
  }
}

TG_INLINE void note_reset(const struct tg_segment* segment, struct tg_connection* connection) {
  const __u32 server_has = tg_server_has(connection);
  const __u32 furthest =
      connection->phase <= TG_SWALLOWING && tg_before(server_has, connection->read_to)
          ? connection->read_to
          : server_has;
  connection->client_reset |= segment->seq - server_has <= furthest + 1 - server_has;
}

// After tollgate's own FIN, the client's next word shows that the server is no longer needed.
TG_INLINE void follow_forged_fin(const struct tg_segment* segment,
                                 struct tg_connection* connection) {
  const __u32 sent = tg_sent_to_client(connection);
  if (connection->client_acked == sent + 1 ||
      (connection->client_acked == sent && end_of(segment) != segment->seq)) {
    close_without_reply(connection);
  }
}
