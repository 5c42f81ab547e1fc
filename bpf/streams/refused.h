// Taking a refused or malformed request out of the stream, once the reader has come to it.
#pragma once

#include "streams/outcomes.h"

TG_INLINE void commit(struct work* work, struct tg_connection* connection) {
  const __u32 end = work->segment.seq + work->cursor;
  remember_window(work, connection);
  connection->request = work->request.reader.framing;
  if (connection->phase == TG_SWALLOWING) {
    withhold_up_to(connection, end);
  }
  connection->read_to = end;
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
