// The ways of not letting a request through. Each leaves its outcome in `work`.
#pragma once

#include "streams/pieces.h"

// A balancer's idle timer starts again with each reply, and the server's does not. Before the
// server's close can race another client's request, the reply closes the connection instead.
enum { SERVER_IDLE_MILLISECONDS = 1000 };

TG_INLINE void keep_only(struct work* work, __s32 count) {
  work->kept = tg_least(work->kept, count > 0 ? count : 0);
  work->new_flags &= ~TG_FIN;
}

// Passes on only what was decided before. The client sends the rest again, in about 200 ms.
TG_INLINE void hold_back(struct work* work, struct tg_connection* connection) {
  keep_only(work, (__s32)(connection->read_to - work->segment.seq));
  forget_unsent_pieces(connection);
}

TG_INLINE void lose_track(struct tg_connection* connection) {
  connection->phase = TG_LOST;
  connection->owed = 0;
  connection->heads = 0;
  connection->refusal_held_since = 0;
  connection->upgrade = 0;
  connection->is_blind = false;
  connection->server_rested = false;
  connection->server_disagrees = false;
}

// The server is reset by this packet, and the client by the next.
TG_INLINE void abort_connection(struct work* work, struct tg_connection* connection) {
  count_event(TG_ABORTS);
  connection->phase = TG_CLOSING;
  connection->is_aborted = true;
  connection->is_altered = true;
  work->action = connection->server_reset ? RESET_CLIENT : RESET_SERVER;
}

// For a connection whose requests cannot be read: TLS, HTTP/2, or one that has been lost.
TG_INLINE void note_unread(const struct tg_ruleset* rules, struct work* work,
                           struct tg_connection* connection) {
  const bool is_news = !connection->is_counted_unread;
  connection->is_counted_unread = true;
  if (tg_note_unread(THIS_HOST, rules, &work->request, is_news) && work->is_enforced) {
    abort_connection(work, connection);
  }
}

TG_INLINE void withhold_up_to(struct tg_connection* connection, __u32 end) {
  connection->withheld += end - connection->read_to;
  connection->read_to = end;
}

// Whether a reply sent now would reach the client as the answer to the request in hand.
TG_INLINE bool can_answer(const struct work* work, const struct tg_connection* connection,
                          __u32 owed_for_this) {
  return connection->owed == owed_for_this && connection->response.state == TG_AT_START &&
         !connection->server_finished && !connection->is_blind && work->segment.window &&
         work->segment.ack == tg_sent_to_client(connection);
}

TG_INLINE void wait_or_abort(struct work* work, struct tg_connection* connection) {
  const __u32 sent = tg_sent_to_client(connection);
  const bool can_never_answer = connection->is_blind || tg_before(sent, work->segment.ack) ||
                                (connection->server_finished && work->segment.ack == sent);
  if (can_never_answer) {
    abort_connection(work, connection);
  } else {
    hold_back(work, connection);
  }
}

// Puts the reply into the client's stream, and withholds the client's bytes up to `end`. Only the
// reply's last segment acknowledges those, so the client repeats them until it has all of it.
TG_INLINE void insert_reply(const struct tg_ruleset* rules, struct work* work,
                            struct tg_connection* connection, __u32 end, bool closes) {
  __u64 id = connection->refusal.reply_id;
  if (id < TG_MAX_METERS && !rules->meters[tg_index(id, TG_MAX_METERS)].unit) {
    id = TG_REPLY_FOR_LOST_RULE;
  }
  TG_OPAQUE(id);
  const __u32 how = (closes ? TG_WITH_CLOSE : 0) |
                    (work->request.reader.framing.said & TG_IS_HEAD ? TG_WITHOUT_BODY : 0);
  connection->text_length = tg_write_reply(&rules->replies[id < TG_REPLIES ? id : 0],
                                           &connection->reply, connection->refusal.seconds, how);
  connection->reply_length = connection->text_length * (work->run_length ?: 1);
  connection->held_from = work->run_length ? work->run_from : connection->read_to;
  withhold_up_to(connection, end);
  connection->inserted += connection->reply_length;
  connection->reply_end = tg_sent_to_client(connection);
  connection->is_spliced = true;
  connection->is_altered = true;
  work->action = ANSWER;
}

// Replies and closes in the server's name, whatever the server has seen of the request.
TG_INLINE void take_over(const struct tg_ruleset* rules, struct work* work,
                         struct tg_connection* connection) {
  const struct tg_segment* segment = &work->segment;
  insert_reply(rules, work, connection, segment->seq + segment->length + (segment->flags & TG_FIN),
               true);
  connection->phase = TG_CLOSING;
}

// A strict rule's token may be on its way from Redis. On a connection that was joined midway, so
// may the response to a request that was never seen, which would show that the guess was wrong.
TG_INLINE bool is_too_soon_to_refuse(const struct work* work, struct tg_connection* connection) {
  enum { HOLD_MILLISECONDS = 150 };
  if (!work->request.refusal.may_be_leased && !connection->is_guessed) {
    return false;
  }
  connection->refusal_held_since = connection->refusal_held_since ?: ticks_now();
  connection->refusal = work->request.refusal;
  return !has_passed(connection->refusal_held_since, HOLD_MILLISECONDS);
}

// Judged again, it might pass on the token that came meanwhile, and so would each after it: the
// client would be slowed down for good, with all who share its connection, and never told.
TG_INLINE bool recall_refusal(struct work* work, const struct tg_connection* connection) {
  if (TG_LIKELY(!connection->refusal_held_since) || connection->refusal.may_be_leased ||
      !work->is_enforced) {
    return false;
  }
  work->request.refusal = connection->refusal;
  return true;
}

// Whether the server has all that came before this request, and none of it.
TG_INLINE bool can_swallow(const struct tg_connection* connection) {
  return connection->request.state == TG_AT_START && !connection->is_guessed &&
         tg_server_has(connection) == connection->read_to;
}

TG_INLINE void accept_refusal(struct work* work, struct tg_connection* connection) {
  connection->refusal = work->request.refusal;
  tg_count_refusal(THIS_HOST, &connection->refusal);
  connection->refusal_held_since = 0;
}

TG_INLINE void begin_swallowing(struct work* work, struct tg_connection* connection) {
  accept_refusal(work, connection);
  connection->phase = TG_SWALLOWING;
  connection->is_altered = true;
  connection->piece_count = 0;
  tg_skim_from_here(&work->request.reader);
}
