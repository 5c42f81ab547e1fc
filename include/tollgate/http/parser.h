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

enum { TG_TURNS_PER_CALL = 12 };

TG_INLINE bool tg_ends_line(__u64 byte) { return byte == '\r' || byte == '\n'; }

TG_INLINE void tg_begin_message(const struct tg_vocabulary* vocabulary, struct tg_reader* reader) {
  __builtin_memset(&reader->framing, 0, sizeof(reader->framing));
  reader->framing.state = reader->reading < TG_SKIM_RESPONSE ? TG_IN_METHOD : TG_IN_VERSION;
  if (reader->reading == TG_READ_REQUEST) {
    __builtin_memset(&reader->head.facts, 0, sizeof(reader->head.facts));
    reader->head.stamp = vocabulary->stamp;
  }
}

// Most lines are passed over for their first letter. One that begins with a blank would continue
// the last in some servers and not in others.
TG_INLINE void tg_begin_field(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                              __u64 first) {
  const __u32 framing_initials = 1U << 'c' % 32 | 1U << 't' % 32;
  const __u32 initials =
      reader->reading < TG_SKIM_RESPONSE ? vocabulary->initials : framing_initials;
  struct tg_framing* framing = &reader->framing;
  reader->malformed |= first - '!' > '~' - '!';
  framing->role = 0;
  framing->state = TG_IN_VALUE;
  if (initials >> first % 32 & 1 && !(framing->said & TG_PAST_HEAD)) {
    tg_begin_token(framing);
    framing->value = vocabulary->salt;
    framing->state = TG_IN_NAME;
  }
}

TG_INLINE void tg_begin_value(const struct tg_vocabulary* vocabulary, struct tg_reader* reader,
                              __u32 role) {
  const __u32 field = role % TG_ROLE_KEY;
  if (reader->reading != TG_READ_REQUEST) {
    const __u32 last = reader->reading == TG_SKIM_REQUEST ? TG_FIELD_UPGRADE : TG_FIELD_ENCODING;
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
    tg_begin_key(&reader->head.field, tg_source_bit(role / TG_ROLE_KEY));
  }
  tg_begin_token(&reader->framing);
  reader->framing.role = role;
  reader->framing.state = TG_IN_VALUE;
}

TG_INLINE void tg_read_name(const struct tg_vocabulary* vocabulary, struct tg_reader* reader) {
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
  reader->malformed |= tg_byte(reader, reader->at++) != ':';
  const __u64 hash = tg_spell(vocabulary, framing->value, framing->text.rest);
  tg_begin_value(
      vocabulary, reader,
      tg_meaning(vocabulary, tg_term_of(vocabulary, hash, TG_TERM_FIELD, framing->text.length)));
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
  if (role >= TG_FIELD_AUTHORIZATION) {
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
  if (reader->reading != TG_READ_REQUEST || head->mode == TG_IGNORING ||
      !reader->framing.text.length) {
    return reader->stop;
  }
  if (head->mode == TG_AT_TARGET && tg_byte(reader, reader->at) == '/') {
    if (!rules->vocabulary.reads_targets) {
      head->mode = TG_IGNORING;
      return reader->stop;
    }
    head->mode = TG_IN_SEGMENT;
  }
  return head->mode < TG_IGNORING ? tg_read_parameters(rules, reader)
                                  : tg_read_target(rules, reader);
}

// Returns how far it came.
TG_INLINE __u64 tg_read_span(const struct tg_ruleset* rules, struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  if (framing->state == TG_IN_VALUE) {
    return framing->role ? tg_read_value(rules, reader) : reader->stop;
  }
  if (framing->state == TG_IN_CHUNK_SIZE) {
    return tg_read_chunk_size(reader);
  }
  if (framing->state == TG_AFTER_VERSION || framing->state == TG_AFTER_CHUNK) {
    reader->malformed |= reader->stop != reader->at;
  } else if (framing->state < TG_AFTER_VERSION) {
    tg_extend_token(&framing->text, tg_word(reader, reader->at), reader->stop - reader->at);
  }
  return framing->state == TG_IN_TARGET ? tg_read_in_target(rules, reader) : reader->stop;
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
    framing->said |= TG_IS_PREAMBLE;
  }
  if (reader->reading == TG_READ_REQUEST) {
    reader->head.facts.method_group = tg_meaning(vocabulary, tg_method_term(vocabulary, method));
    reader->head.mode = TG_AT_TARGET;
    tg_begin_spelling(vocabulary, &reader->head.spelling);
  }
  framing->state = TG_IN_TARGET;
}

TG_INLINE void tg_end_token(const struct tg_vocabulary* vocabulary, struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  const __u64 token = framing->text.rest;
  if (framing->state == TG_IN_METHOD) {
    tg_end_method(vocabulary, reader);
  } else if (framing->state == TG_IN_TARGET) {
    // Only "PRI *" and a PROXY line's family are preambles, and neither is a path.
    framing->said &= (__u8)token == '/' ? ~TG_IS_PREAMBLE : ~0;
    framing->state = TG_IN_VERSION;
  } else if (framing->state == TG_IN_VERSION) {
    reader->malformed |= framing->text.length != 8 || (token >> 56) - '0' > 9 ||
                         tg_first_bytes(token, 7) != TG_WORD("HTTP/1.");
    framing->said |= token >> 56 == '0' ? TG_IS_HTTP_1_0 | TG_CLOSES : 0;
    framing->state = reader->reading < TG_SKIM_RESPONSE ? TG_AFTER_VERSION : TG_IN_STATUS;
  } else {
    reader->malformed |= framing->text.length != 3;
    framing->status = (token & 15) * 100 + (token >> 8 & 15) * 10 + (token >> 16 & 15);
    framing->state = TG_IN_VALUE;  // the reason phrase
  }
  tg_begin_token(framing);
}

// A request's lines may end in bare line feeds, but not some of them, and not in its body.
TG_INLINE enum tg_event tg_end_line(struct tg_reader* reader, bool bare) {
  struct tg_framing* framing = &reader->framing;
  const __u32 state = framing->state;
  if (state == TG_AT_START) {
    return TG_READ_ON;
  }
  if (!(framing->said & TG_PAST_START_LINE)) {
    reader->malformed |= state < TG_AFTER_VERSION;
    framing->said |= TG_PAST_START_LINE | (bare ? TG_BARE_LINE_FEEDS : 0);
  }
  if (reader->reading < TG_SKIM_RESPONSE) {
    reader->malformed |=
        bare != ((framing->said & (TG_BARE_LINE_FEEDS | TG_PAST_HEAD)) == TG_BARE_LINE_FEEDS);
  }
  if (state == TG_AT_FIELD && framing->said & TG_PAST_HEAD) {
    framing->state = TG_AT_START;
    return TG_BODY_ENDED;
  }
  if (state == TG_AT_FIELD) {
    tg_end_head(reader);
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
TG_INLINE bool tg_read_text(const struct tg_ruleset* rules, struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  if (framing->state == TG_AT_START || framing->state == TG_AT_FIELD) {
    const __u64 first = tg_byte(reader, reader->at);
    if (tg_ends_line(first)) {
      return true;
    }
    if (framing->state == TG_AT_FIELD) {
      tg_begin_field(&rules->vocabulary, reader, first);
    } else {
      enum { TLS_HANDSHAKE = 0x16, IN_PROXY_V2_SIGNATURE = 0 };
      tg_begin_message(&rules->vocabulary, reader);
      reader->malformed |= first <= ' ';
      framing->said = first == TLS_HANDSHAKE || first == IN_PROXY_V2_SIGNATURE ? TG_IS_PREAMBLE : 0;
    }
  }
  if (framing->state == TG_IN_NAME) {
    tg_read_name(&rules->vocabulary, reader);
    if (framing->state == TG_IN_NAME) {
      return false;
    }
  }
  tg_find_span(reader);
  reader->at = tg_read_span(rules, reader);
  if (!tg_part_ends(reader, reader->at) || reader->malformed) {
    return false;
  }
  if (framing->state < TG_AFTER_VERSION && framing->text.length) {
    tg_end_token(&rules->vocabulary, reader);
  }
  return true;
}

TG_INLINE enum tg_event tg_read_turn(const struct tg_ruleset* rules, struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  if (TG_UNLIKELY(tg_in_content(framing))) {
    reader->at += tg_skip_content(framing, reader->end - reader->at);
    return framing->state == TG_AT_START ? TG_BODY_ENDED : TG_READ_ON;
  }
  if (TG_LIKELY(!framing->after_return)) {
    if (!tg_read_text(rules, reader) || reader->malformed) {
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
  return tg_end_line(reader, bare);
}

// Reads on in the window, for a bounded time or up to the next event.
TG_INLINE enum tg_event tg_read_http(const struct tg_ruleset* rules, struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  const __u64 from = reader->at;
  enum tg_event event = TG_READ_ON;
  reader->malformed = false;
  TG_NO_UNROLL
  for (int turn = 0; turn < TG_TURNS_PER_CALL && reader->at < reader->end; turn++) {
    event = tg_read_turn(rules, reader);
    if (TG_UNLIKELY(reader->malformed)) {
      const __u32 place = framing->said & (TG_IS_PREAMBLE | TG_PAST_START_LINE);
      return place == TG_IS_PREAMBLE ? TG_OTHER_PROTOCOL : TG_MALFORMED;
    }
    if (event != TG_READ_ON) {
      break;
    }
  }
  if (reader->reading < TG_SKIM_RESPONSE && (event == TG_HEAD_ENDED || tg_in_head(framing))) {
    framing->head_bytes += reader->at - from;
    return framing->head_bytes > TG_MAX_HEAD ? TG_HEAD_TOO_LARGE : event;
  }
  return event;
}
