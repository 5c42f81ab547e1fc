// Header fields: which of them matter, and whose reader each value goes to.
#pragma once

#include "tollgate/http/forwarded.h"
#include "tollgate/http/framing.h"
#include "tollgate/http/hostname.h"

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
