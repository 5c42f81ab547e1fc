// Reads requests and responses line by line, and hands each part that matters to its own reader.
#pragma once

#include "tollgate/http/fields.h"
#include "tollgate/http/start_line.h"

enum tg_event {
  TG_READ_ON,
  TG_HEAD_ENDED,  // and the message too, if the state is TG_AT_START
  TG_BODY_ENDED,
  TG_MALFORMED,
  TG_HEAD_TOO_LARGE,
  TG_OTHER_PROTOCOL,  // TLS, HTTP/2 or PROXY
};

enum { TG_TURNS_PER_CALL = 8 };

TG_INLINE bool tg_ends_line(__u64 byte) { return byte == '\r' || byte == '\n'; }

// Finds how far the token or the line goes on in this window, or a stride of that.
TG_INLINE void tg_find_span(struct tg_reader* reader) {
  const bool in_start_line = reader->framing.state <= TG_AFTER_VERSION;
  const __u64 limits = tg_each_byte(in_start_line ? ' ' + 1 : '\r' + 1);
  __u64 stop = reader->at;
  __u64 marks = 0;
  TG_NO_UNROLL
  for (int turn = 0; turn < TG_STRIDE; turn++, stop += 8) {
    const __u64 word = tg_word(reader, stop);
    marks = (word - limits) & ~word & tg_each_byte(0x80);
    if (marks) {
      stop += tg_bytes_before(marks);
      break;
    }
  }
  const __u64 next = tg_byte(reader, stop);
  reader->span_is_last = marks && (tg_ends_line(next) || next == ' ');
  if (TG_UNLIKELY(marks && !reader->span_is_last && stop < reader->end)) {
    reader->malformed |= in_start_line || !next;
    stop++;
  }
  reader->stop = stop;
}

// Returns how far it came.
TG_INLINE __u64 tg_read_span(const struct tg_ruleset* rules, struct tg_reader* reader,
                             enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  if (framing->state == TG_IN_VALUE) {
    if (!framing->role) {
      return reader->stop;
    }
    return side == TG_REQUESTS ? tg_read_value(rules, reader) : tg_read_list(reader);
  }
  if (framing->state == TG_IN_CHUNK_SIZE) {
    return tg_read_chunk_size(reader);
  }
  if (framing->state == TG_AFTER_VERSION || framing->state == TG_AFTER_CHUNK) {
    reader->malformed |= reader->stop != reader->at;
  } else if (framing->state < TG_AFTER_VERSION) {
    tg_extend_token(&framing->text, tg_word(reader, reader->at), reader->stop - reader->at);
  }
  return side == TG_REQUESTS && framing->state == TG_IN_TARGET ? tg_read_in_target(rules, reader)
                                                               : reader->stop;
}

// A request's lines may end in bare line feeds, but not some of them, and not in its body.
TG_INLINE enum tg_event tg_end_line(struct tg_reader* reader, bool bare, enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  const __u32 state = framing->state;
  if (state == TG_AT_START) {
    return TG_READ_ON;
  }
  if (!(framing->said & TG_PAST_START_LINE)) {
    if (TG_UNLIKELY(state < TG_AFTER_VERSION)) {
      reader->malformed = true;
      return TG_READ_ON;
    }
    framing->said |= TG_PAST_START_LINE | (bare ? TG_BARE_LINE_FEEDS : 0);
  }
  if (side == TG_REQUESTS) {
    reader->malformed |=
        bare != ((framing->said & (TG_BARE_LINE_FEEDS | TG_PAST_HEAD)) == TG_BARE_LINE_FEEDS);
  }
  if (state == TG_AT_FIELD && framing->said & TG_PAST_HEAD) {
    framing->state = TG_AT_START;
    return TG_BODY_ENDED;
  }
  if (state == TG_AT_FIELD) {
    tg_end_head(reader, side);
    return TG_HEAD_ENDED;
  }
  if (state == TG_AFTER_CHUNK) {
    tg_begin_token(framing);
    framing->state = TG_IN_CHUNK_SIZE;
  } else if (state >= TG_IN_CHUNK_SIZE) {
    tg_end_chunk_size(reader);
  } else {
    framing->state = TG_AT_FIELD;
  }
  return TG_READ_ON;
}

// Reads up to the end of a token or of a line's text. True if the byte at `at` ends it.
TG_INLINE bool tg_read_text(const struct tg_ruleset* rules, struct tg_reader* reader,
                            enum tg_side side) {
  const struct tg_vocabulary* vocabulary = &rules->vocabulary;
  struct tg_framing* framing = &reader->framing;
  if (framing->state == TG_AT_FIELD) {
    tg_skip_plain_lines(vocabulary, reader, side);
    if (tg_ends_line(tg_byte(reader, reader->at)) || reader->at == reader->end) {
      return reader->at < reader->end;
    }
    tg_begin_field(vocabulary, reader, side);
  } else if (framing->state == TG_AT_START) {
    if (tg_ends_line(tg_byte(reader, reader->at))) {
      return true;
    }
    tg_begin_message(vocabulary, reader, side);
    tg_take_usual_opening(vocabulary, reader, side);
  }
  if (framing->state == TG_IN_NAME) {
    tg_read_name(vocabulary, reader, side);
    if (framing->state == TG_IN_NAME) {
      return false;
    }
  }
  tg_find_span(reader);
  reader->at = tg_read_span(rules, reader, side);
  if (!tg_part_ends(reader, reader->at) || reader->malformed) {
    return false;
  }
  if (framing->state < TG_AFTER_VERSION && framing->text.length) {
    tg_end_token(vocabulary, reader, side);
    if (side == TG_REQUESTS && framing->state == TG_IN_VERSION) {
      tg_take_usual_version(reader);
    }
  }
  return true;
}

TG_INLINE enum tg_event tg_read_turn(const struct tg_ruleset* rules, struct tg_reader* reader,
                                     enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  if (TG_UNLIKELY(tg_in_content(framing))) {
    reader->at += tg_skip_content(framing, reader->end - reader->at);
    return framing->state == TG_AT_START ? TG_BODY_ENDED : TG_READ_ON;
  }
  if (TG_LIKELY(!framing->after_return)) {
    if (!tg_read_text(rules, reader, side) || reader->malformed) {
      return TG_READ_ON;
    }
    const __u64 ending = tg_byte(reader, reader->at++);
    if (ending == ' ') {
      return TG_READ_ON;
    }
    framing->after_return = ending == '\r';
    if (framing->after_return && reader->at == reader->end) {
      return TG_READ_ON;
    }
  }
  const bool bare = !framing->after_return;
  if (!bare) {
    reader->malformed |= tg_byte(reader, reader->at++) != '\n';
    framing->after_return = false;
  }
  return tg_end_line(reader, bare, side);
}

// Reads on in the window, for a bounded time or up to the next event.
TG_INLINE enum tg_event tg_read_http(const struct tg_ruleset* rules, struct tg_reader* reader,
                                     enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  const __u64 from = reader->at;
  enum tg_event event = TG_READ_ON;
  reader->malformed = false;
  TG_NO_UNROLL
  for (int turn = 0; turn < TG_TURNS_PER_CALL && reader->at < reader->end; turn++) {
    event = tg_read_turn(rules, reader, side);
    if (TG_UNLIKELY(reader->malformed)) {
      const __u32 place = framing->said & (TG_IS_PREAMBLE | TG_PAST_START_LINE);
      return place == TG_IS_PREAMBLE ? TG_OTHER_PROTOCOL : TG_MALFORMED;
    }
    if (event != TG_READ_ON) {
      break;
    }
  }
  if (side == TG_REQUESTS && (event == TG_HEAD_ENDED || tg_in_head(framing))) {
    framing->head_bytes += reader->at - from;
    return framing->head_bytes > TG_MAX_HEAD ? TG_HEAD_TOO_LARGE : event;
  }
  return event;
}
