// Reading the new bytes of a client's segment, and acting on each request in them.
//
// The reader works on a copy of the connection's state, which is committed only for bytes that are
// passed on or swallowed. Whatever is held back is read again when it comes again.
#pragma once

#include "streams/refusal.h"

enum { SEGMENT_ENDED = TG_OTHER_PROTOCOL + 1, UPGRADE_UNDECIDED };

// Enough for any segment of 9 KB. Of a larger one that is all tiny lines, the rest is held back.
enum { MOST_READS = 1024 };

TG_FUNCTION int copy_head(struct tg_head* to, const struct tg_head* from) {
  if (to && from) {
    *to = *from;
  }
  return 0;
}

TG_INLINE void commit(struct work* work, struct tg_connection* connection) {
  const __u32 end = work->segment.seq + work->cursor;
  remember_window(work, connection);
  connection->request = work->request.reader.framing;
  if (connection->phase == TG_SWALLOWING) {
    withhold_up_to(connection, end);
  }
  connection->read_to = end;
}

TG_INLINE void wait_if_enforced(struct work* work, struct tg_connection* connection) {
  if (connection->phase == TG_SWALLOWING) {
    work->action = ANSWER;
  } else if (work->is_enforced) {
    hold_back(work, connection);
  } else {
    lose_track(connection);
  }
}

TG_INLINE void expect_response(struct tg_connection* connection, __u32 said) {
  if (said & TG_IS_HEAD) {
    connection->heads |= 1ULL << connection->owed % 64;
  }
  if (TG_UNLIKELY(said & (TG_UPGRADES | TG_IS_CONNECT))) {
    connection->upgrade = said;
  }
  connection->owed++;
  connection->has_requests = true;
  connection->refusal_held_since = 0;
}

// The server's answer to a bad request cannot be relied on, and nor can what it reads next.
TG_FUNCTION int reject(const struct tg_ruleset* rules, struct work* work,
                       struct tg_connection* connection, __u32 event) {
  if (!rules || !work || !connection) {
    return 0;
  }
  const bool is_foreign = event == TG_OTHER_PROTOCOL && !connection->has_requests;

  const bool was_passed = tg_in_body(&connection->request);
  if (connection->phase == TG_SWALLOWING) {
    take_over(rules, work, connection);
  } else if (is_foreign || !work->is_strict) {
    remember_window(work, connection);
    lose_track(connection);
    if (is_foreign || connection->is_guessed) {
      note_unread(rules, work, connection);
    }
  } else if (can_answer(work, connection, was_passed)) {
    count_event(TG_BAD_REQUESTS);
    connection->refusal.reply_id =
        event == TG_HEAD_TOO_LARGE ? TG_REPLY_HEAD_TOO_LARGE : TG_REPLY_MALFORMED;
    take_over(rules, work, connection);
  } else if (was_passed && connection->owed <= 1 &&
             (!connection->owed || connection->response.state != TG_AT_START)) {
    abort_connection(work, connection);  // it has its answer already
  } else {
    wait_or_abort(work, connection);
  }
  return 0;
}

// The last byte of a refused request has come. True if more of the segment is to be read.
TG_INLINE bool finish_refusal(const struct tg_ruleset* rules, struct work* work,
                              struct tg_connection* connection) {
  const bool closes = connection->server_leaving ||
                      has_passed(connection->server_idle_since, SERVER_IDLE_MILLISECONDS);
  if (!work->segment.window) {
    work->action = DROP;
  } else if (TG_LIKELY(work->cursor == work->segment.length)) {
    // The client then closes as usual, and the server sees nothing amiss.
    connection->has_said_close = closes;
    insert_reply(rules, work, connection, work->segment.seq + work->cursor, closes);
    connection->request = work->request.reader.framing;
    connection->phase = TG_FOLLOWING;
  } else if (closes) {
    take_over(rules, work, connection);
  } else {
    work->run_from = connection->read_to;
    work->run_length = 1;
    commit(work, connection);
    work->request.reader.skims = false;
    return true;
  }
  return false;
}

TG_INLINE void end_run(const struct tg_ruleset* rules, struct work* work,
                       struct tg_connection* connection) {
  work->request.reader.framing.said = connection->request.said;
  insert_reply(rules, work, connection, connection->read_to, false);
  connection->phase = TG_FOLLOWING;
}

// A client doubles its wait each time that it has to repeat part of one segment. So the requests
// that follow a refused one in it are answered with it, for as long as they get the same reply.
TG_FUNCTION int extend_run(const struct tg_ruleset* rules, struct work* work,
                           struct tg_connection* connection, __u32 event) {
  if (!rules || !work || !connection) {
    return false;
  }
  struct tg_request* request = &work->request;
  struct tg_framing* framing = &request->reader.framing;
  if (event == TG_HEAD_ENDED && framing->state == TG_IN_BODY) {
    work->cursor += tg_skip_content(framing, work->segment.length - work->cursor);
  }
  request->only_checks = true;
  request->is_partial = false;
  if (event != TG_HEAD_ENDED || framing->state != TG_AT_START ||
      (framing->said ^ connection->request.said) & (TG_IS_HEAD | TG_CLOSES) ||
      tg_decide_request(THIS_HOST, rules, request) || request->refusal.may_be_leased ||
      request->refusal.reply_id != connection->refusal.reply_id ||
      request->refusal.seconds != connection->refusal.seconds) {
    end_run(rules, work, connection);
    return false;
  }
  tg_count_refusal(THIS_HOST, &request->refusal);
  work->run_length++;
  commit(work, connection);
  return true;
}

// Goes on from a head that a rule has refused. True if more of the segment is to be read.
TG_FUNCTION int refuse(const struct tg_ruleset* rules, struct work* work,
                       struct tg_connection* connection) {
  if (!rules || !work || !connection) {
    return false;
  }
  const struct tg_framing* framing = &work->request.reader.framing;
  if (connection->phase != TG_SWALLOWING) {
    const bool server_has_part = connection->request.state != TG_AT_START;
    if (!can_answer(work, connection, 0) || is_too_soon_to_refuse(work, connection) ||
        !(can_swallow(connection) || server_has_part || connection->is_guessed)) {
      wait_or_abort(work, connection);
      return false;
    }
    if (!can_swallow(connection)) {
      accept_refusal(work, connection);
      take_over(rules, work, connection);
      return false;
    }
    begin_swallowing(work, connection);
  }
  // A client that expects 100 may or may not send the body after another answer.
  const bool has_body = framing->state != TG_AT_START;
  if (TG_UNLIKELY(framing->said & TG_CLOSES || (has_body && framing->said & TG_EXPECTS))) {
    take_over(rules, work, connection);
    return false;
  }
  if (!has_body) {
    return finish_refusal(rules, work, connection);
  }
  commit(work, connection);
  return true;
}

// Refusing on the first segment of a head keeps the connection open, if it shows enough already.
TG_INLINE bool may_refuse_early(const struct tg_ruleset* rules, const struct work* work,
                                const struct tg_connection* connection) {
  const struct tg_reader* reader = &work->request.reader;
  return work->is_strict && !reader->skims && tg_in_head(&reader->framing) &&
         can_swallow(connection) && can_answer(work, connection, 0) &&
         !(work->segment.flags & TG_FIN) && tg_matches_are_settled(rules, reader);
}

TG_INLINE void end_segment(struct work* work, struct tg_connection* connection) {
  struct tg_reader* reader = &work->request.reader;
  commit(work, connection);
  if (connection->phase == TG_SWALLOWING) {
    work->action = ANSWER;
  } else if (tg_in_head(&reader->framing) && !reader->skims) {
    copy_head(&connection->head, &reader->head);
  }
}

// False once nothing more of the segment is to be read.
TG_FUNCTION int take_event(const struct tg_ruleset* rules, struct work* work,
                           struct tg_connection* connection, __u32 event) {
  if (!rules || !work || !connection) {
    return false;
  }
  struct tg_request* request = &work->request;
  const __u32 said = request->reader.framing.said;
  if (TG_UNLIKELY(event == UPGRADE_UNDECIDED ||
                  (event == TG_HEAD_ENDED && said & TG_IS_HEAD && connection->owed >= 64))) {
    wait_if_enforced(work, connection);
    return false;
  }
  if (TG_UNLIKELY(event >= TG_MALFORMED && event != SEGMENT_ENDED)) {
    reject(rules, work, connection, event);
    return false;
  }
  request->only_checks = request->is_partial = event == SEGMENT_ENDED;
  const bool is_judged = request->is_partial
                             ? may_refuse_early(rules, work, connection)
                             : event == TG_HEAD_ENDED && !request->reader.skims && work->is_watched;
  const bool is_refused = is_judged && (recall_refusal(work, connection) ||
                                        !tg_decide_request(THIS_HOST, rules, request));
  if (event == SEGMENT_ENDED) {
    if (is_refused) {
      begin_swallowing(work, connection);
    }
    end_segment(work, connection);
    return false;
  }
  if (is_refused || connection->phase == TG_SWALLOWING) {
    return refuse(rules, work, connection);
  }
  if (event == TG_HEAD_ENDED) {
    expect_response(connection, said);
  }
  commit(work, connection);
  request->reader.skims = false;
  return work->cursor < work->segment.length;
}

TG_FUNCTION int read_request(struct xdp_md* context, const struct tg_ruleset* rules,
                             struct work* work, struct tg_connection* connection) {
  if (!rules || !work || !connection || work->cursor >= work->segment.length) {
    return SEGMENT_ENDED;
  }
  const struct tg_reader* reader = &work->request.reader;
  if (TG_UNLIKELY(connection->upgrade) && reader->framing.state == TG_AT_START) {
    return UPGRADE_UNDECIDED;
  }
  const enum tg_event event = read_payload((struct frame){true, context}, rules, work);
  if (event != TG_READ_ON || work->cursor >= work->segment.length) {
    return event != TG_READ_ON ? event : SEGMENT_ENDED;
  }
  if (reader->at >= reader->end) {
    remember_window(work, connection);
  }
  return TG_READ_ON;
}

// False once nothing more of the segment is to be read.
TG_INLINE bool read_on(struct xdp_md* context, const struct tg_ruleset* rules, struct work* work,
                       struct tg_connection* connection) {
  const int event = read_request(context, rules, work, connection);
  return event == TG_READ_ON ||
         (TG_UNLIKELY(work->run_length) ? extend_run(rules, work, connection, event)
                                        : take_event(rules, work, connection, event));
}

TG_FUNCTION int read_further(struct xdp_md* context, const struct tg_ruleset* rules,
                             struct work* work, struct tg_connection* connection) {
  if (!rules || !work || !connection) {
    return 0;
  }
  TG_NO_UNROLL
  for (int count = 0; count < MOST_READS; count++) {
    if (!read_on(context, rules, work, connection)) {
      return 0;
    }
  }
  if (work->run_length) {
    end_run(rules, work, connection);
  } else {
    wait_if_enforced(work, connection);
  }
  return 0;
}

// The segment holds `read_to`.
TG_INLINE void read_requests(struct xdp_md* context, const struct tg_ruleset* rules,
                             struct work* work, struct tg_connection* connection) {
  struct tg_reader* reader = &work->request.reader;
  work->cursor = connection->read_to - work->segment.seq;
  close_window(work);
  reader->framing = connection->request;
  reader->skims = false;
  reader->from_proxy = tg_is_trusted(rules, connection->flow.peer);
  if (connection->phase == TG_SWALLOWING) {
    tg_skim_from_here(reader);
  } else if (TG_UNLIKELY(tg_in_head(&reader->framing))) {
    if (connection->head.stamp == rules->vocabulary.stamp) {
      copy_head(&reader->head, &connection->head);
    } else {
      connection->head.stamp = 0;  // the rules changed under it, so it goes uncounted
      tg_skim_from_here(reader);
    }
  }
  if (read_on(context, rules, work, connection)) {
    read_further(context, rules, work, connection);
  }
}
