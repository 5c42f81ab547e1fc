// Reads requests and responses line by line, and hands each part that matters to its own reader.
#pragma once

#include "tollgate/http/forwarded.h"
#include "tollgate/http/framing.h"
#include "tollgate/http/target.h"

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

TG_INLINE void tg_begin_message(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                                enum tg_side side) {
  enum { TLS_HANDSHAKE = 0x16, IN_PROXY_V2_SIGNATURE = 0 };
  const __u64 first = tg_byte(reader, reader->at);
  __builtin_memset(&reader->framing, 0, sizeof(reader->framing));
  reader->framing.state = side == TG_REQUESTS ? TG_IN_METHOD : TG_IN_VERSION;
  if (TG_UNLIKELY(first <= ' ')) {
    reader->malformed = true;
    reader->framing.said =
        first == TLS_HANDSHAKE || first == IN_PROXY_V2_SIGNATURE ? TG_IS_PREAMBLE : 0;
  }
  if (tg_gathers_facts(reader, side)) {
    __builtin_memset(&reader->head.facts, 0, sizeof(reader->head.facts));
    reader->head.stamp = vocabulary->stamp;
  }
}

// False if the first letters of the line at `at` show that its name has no role.
TG_INLINE bool tg_may_have_role(const struct tg_vocabulary* vocabulary,
                                const struct tg_reader* reader, __u64 at, enum tg_side side) {
  const __u64 opening = tg_fold(tg_word(reader, at));
  if (TG_UNLIKELY(at + 9 > reader->end)) {
    return true;
  }
  if (side == TG_RESPONSES) {
    return opening == TG_WORD("transfer") ||
           (opening == TG_WORD("content-") && (tg_byte(reader, at + 8) | 0x20) == 'l');
  }
  const __u64 bit = tg_opening_bit(opening);
  return vocabulary->openings[tg_index(bit / 64, 4)] >> bit % 64 & 1;
}

// A line that begins with a blank would continue the last in some servers and not in others.
TG_INLINE bool tg_can_begin_name(__u64 byte) { return byte - '!' <= '~' - '!'; }

TG_INLINE void tg_begin_field(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                              enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  reader->malformed |= !tg_can_begin_name(tg_byte(reader, reader->at));
  framing->role = 0;
  framing->state = TG_IN_VALUE;
  if (tg_may_have_role(vocabulary, reader, reader->at, side) && !(framing->said & TG_PAST_HEAD)) {
    tg_begin_token(framing);
    framing->value = vocabulary->salt;
    framing->state = TG_IN_NAME;
  }
}

// Passes over whole lines that are plainly of no account, as most are, touching no other state.
TG_INLINE void tg_skip_plain_lines(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                                   enum tg_side side) {
  __u64 line = reader->at;
  __u64 at = line;
  if (reader->framing.said & TG_BARE_LINE_FEEDS) {
    return;
  }
  TG_NO_UNROLL
  for (int turn = 0; turn < TG_STRIDE; turn++) {
    if (at == line && (!tg_can_begin_name(tg_byte(reader, at)) ||
                       tg_may_have_role(vocabulary, reader, at, side))) {
      break;
    }
    const __u64 first = tg_mark_below(tg_word(reader, at), '\r' + 1);
    const __u64 marks = first ?: tg_mark_below(tg_word(reader, at + 8), '\r' + 1);
    if (!marks) {
      at += 16;
      continue;
    }
    at += tg_bytes_before(marks) + (first ? 0 : 8);
    if ((__u16)tg_word(reader, at) != TG_WORD("\r\n")) {
      break;
    }
    line = at = tg_unknown(at + 2);
  }
  reader->at = line;
}

TG_INLINE void tg_begin_value(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                              __u32 role, enum tg_side side) {
  const __u32 field = role % TG_ROLE_KEY;
  if (!tg_gathers_facts(reader, side)) {
    const __u32 last = side == TG_REQUESTS ? TG_FIELD_UPGRADE : TG_FIELD_ENCODING;
    role = field <= last ? field : 0;
  } else if (field == TG_FIELD_FORWARDED && !reader->from_proxy) {
    role -= field;
  } else if (field == TG_FIELD_FORWARDED) {
    reader->head.facts.is_forwarded = true;
    tg_begin_address(&reader->head.address);
  } else if (field == TG_FIELD_HOST || field == TG_FIELD_COOKIE) {
    reader->head.mode = TG_IN_PARAMETER_NAME;
    tg_begin_spelling(vocabulary, &reader->head.spelling);
  }
  if (role >= TG_FIELD_AUTHORIZATION) {
    tg_begin_key(field == TG_FIELD_HOST ? &reader->head.parameter : &reader->head.field,
                 tg_source_bit(role / TG_ROLE_KEY));
  }
  tg_begin_token(&reader->framing);
  reader->framing.role = role;
  reader->framing.state = TG_IN_VALUE;
}

TG_INLINE void tg_read_name(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                            enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  __u64 count = 8;
  TG_NO_UNROLL
  for (int turn = 0; turn < 3 && count == 8; turn++) {
    const __u64 word = tg_word(reader, reader->at);
    __u64 whole;
    count = tg_bytes_before(tg_mark(word, ':') | tg_mark_below(word, ' ' + 1) |
                            (word & tg_each_byte(0x80)));
    if (tg_gather(&framing->text, tg_first_bytes(tg_fold(word), count), count, &whole)) {
      framing->value = tg_spell(vocabulary, framing->value, whole);
    }
    reader->at += count;
  }
  if (count == 8 || reader->at == reader->end) {
    return;
  }
  const __u64 hash = tg_spell(vocabulary, framing->value, framing->text.rest);
  const __u32 role =
      tg_meaning(vocabulary, tg_term_of(vocabulary, hash, TG_TERM_FIELD, framing->text.length));
  tg_begin_value(vocabulary, reader, role, side);
  if (TG_LIKELY(tg_byte(reader, reader->at) == ':')) {
    reader->at += 1 + (tg_byte(reader, reader->at + 1) == ' ');
  } else {
    reader->malformed |= framing->role != 0;
  }
}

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

TG_INLINE __u64 tg_read_value(const struct tg_ruleset* rules, struct tg_reader* reader) {
  const __u32 role = reader->framing.role;
  const __u32 field = role % TG_ROLE_KEY;
  if (role >= TG_FIELD_AUTHORIZATION && field != TG_FIELD_HOST) {
    if (field == TG_FIELD_OTHER || field == TG_FIELD_AUTHORIZATION) {
      return tg_read_key(rules, reader);
    }
    // Two readers share this value, so each gets no more than it is sure to finish.
    if (reader->stop - reader->at > TG_STRIDE) {
      reader->stop = reader->at + TG_STRIDE;
      reader->span_is_last = false;
    }
    tg_read_key(rules, reader);
  }
  switch (field) {
    case TG_FIELD_HOST:
      return tg_read_hostname(rules, reader);
    case TG_FIELD_FORWARDED:
      return tg_read_forwarded(rules, reader);
    case TG_FIELD_COOKIE:
      return tg_read_parameters(rules, reader);
    default:
      return tg_read_list(reader);
  }
}

TG_INLINE __u64 tg_read_in_target(const struct tg_ruleset* rules, struct tg_reader* reader) {
  struct tg_head* head = &reader->head;
  if (reader->skims || head->mode == TG_IGNORING || !reader->framing.text.length) {
    return reader->stop;
  }
  if (head->mode == TG_AT_TARGET && tg_byte(reader, reader->at) == '/') {
    if (!rules->vocabulary.reads_targets) {
      head->mode = TG_IGNORING;
      return reader->stop;
    }
    head->mode = TG_IN_SEGMENT;
    reader->at++;
  }
  return head->mode < TG_IGNORING ? tg_read_parameters(rules, reader)
                                  : tg_read_target(rules, reader);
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

// A method is known by its first eight letters and its length.
TG_INLINE __u64 tg_method_term(const struct tg_vocabulary* vocabulary,
                               const struct tg_gathered* method) {
  return tg_term_of(vocabulary, tg_spell(vocabulary, vocabulary->salt, tg_fold(method->rest)),
                    TG_TERM_METHOD, method->length);
}

TG_INLINE void tg_end_method(const struct tg_vocabulary* vocabulary, struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  const struct tg_gathered* method = &framing->text;
  if (TG_TOKEN_IS(method, "HEAD")) {
    framing->said |= TG_IS_HEAD;
  } else if (TG_TOKEN_IS(method, "CONNECT")) {
    framing->said |= TG_IS_CONNECT;
  } else if (TG_TOKEN_IS(method, "PRI") || TG_TOKEN_IS(method, "PROXY")) {
    framing->said |= TG_MAY_BE_PREAMBLE;
  }
  if (!reader->skims) {
    if (vocabulary->reads_methods) {
      reader->head.facts.method_group = tg_meaning(vocabulary, tg_method_term(vocabulary, method));
    }
    reader->head.mode = TG_AT_TARGET;
    tg_begin_spelling(vocabulary, &reader->head.spelling);
  }
  framing->state = TG_IN_TARGET;
}

TG_INLINE __u16 tg_status_of(__u64 digits) {
  return (digits & 15) * 100 + (digits >> 8 & 15) * 10 + (digits >> 16 & 15);
}

TG_INLINE void tg_end_token(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                            enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  const __u64 token = framing->text.rest;
  if (side == TG_REQUESTS && framing->state == TG_IN_METHOD) {
    tg_end_method(vocabulary, reader);
  } else if (side == TG_REQUESTS && framing->state == TG_IN_TARGET) {
    const struct tg_gathered* target = &framing->text;
    if (TG_UNLIKELY(framing->said & TG_MAY_BE_PREAMBLE) &&
        (TG_TOKEN_IS(target, "*") || TG_TOKEN_IS(target, "TCP4") || TG_TOKEN_IS(target, "TCP6") ||
         TG_TOKEN_IS(target, "UNKNOWN"))) {
      framing->said |= TG_IS_PREAMBLE;
    }
    framing->state = TG_IN_VERSION;
  } else if (side == TG_REQUESTS || framing->state == TG_IN_VERSION) {
    reader->malformed |= framing->text.length != 8 || (token >> 56) - '0' > 9 ||
                         tg_first_bytes(token, 7) != TG_WORD("HTTP/1.");
    framing->said |= token >> 56 == '0' ? TG_IS_HTTP_1_0 | TG_CLOSES : 0;
    framing->state = side == TG_REQUESTS ? TG_AFTER_VERSION : TG_IN_STATUS;
  } else {
    reader->malformed |= framing->text.length != 3;
    framing->status = tg_status_of(token);
    framing->state = TG_IN_VALUE;  // the reason phrase
  }
  tg_begin_token(framing);
}

// Takes in one step what nearly every start line begins with: "GET ", or "HTTP/1.1 200 ".
TG_INLINE void tg_take_usual_opening(const struct tg_vocabulary* vocabulary,
                                     struct tg_reader* reader, enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  const __u64 word = tg_word(reader, reader->at);
  if (side == TG_REQUESTS) {
    const __u64 length = tg_bytes_before(tg_mark_below(word, ' ' + 1));
    if (TG_LIKELY(length && tg_byte(reader, reader->at + length) == ' ')) {
      tg_extend_token(&framing->text, word, length);
      tg_end_method(vocabulary, reader);
      tg_begin_token(framing);
      reader->at += length + 1;
    }
    return;
  }
  const __u64 status = tg_word(reader, reader->at + 8);
  if (TG_LIKELY(word == TG_WORD("HTTP/1.1") && (status & 0xfff0f0f0ff) == TG_WORD(" 000 "))) {
    framing->status = tg_status_of(status >> 8);
    framing->state = TG_IN_VALUE;
    reader->at += sizeof("HTTP/1.1 200 ") - 1;
  }
}

// And what nearly every request line ends with, from the end of its target.
TG_INLINE void tg_take_usual_version(struct tg_reader* reader) {
  if (TG_LIKELY(tg_word(reader, reader->at) == TG_WORD(" HTTP/1.") &&
                (__u16)tg_word(reader, reader->at + 8) == TG_WORD("1\r"))) {
    reader->framing.state = TG_AFTER_VERSION;
    reader->at += sizeof(" HTTP/1.1") - 1;
  }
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
