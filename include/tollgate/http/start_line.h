// The first line of a request or a response, token by token.
#pragma once

#include "tollgate/http/target.h"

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
