// Fills the gaps in a rule's reply.
#pragma once

#include "tollgate/core/ruleset.h"
#include "tollgate/http/words.h"

enum { TG_MAX_GAPS = 12 };

struct tg_reply_text {
  char bytes[TG_MAX_REPLY + 32];
};

// How to fill them.
enum { TG_WITH_CLOSE = 1, TG_WITHOUT_BODY = 2 };

// Up to eight digits.
TG_INLINE struct tg_gathered tg_digits_of(__u64 number) {
  struct tg_gathered digits = {0, 0};
  TG_NO_UNROLL
  for (int place = 0; place < 8 && (number || !place); place++, number /= 10) {
    digits.rest = digits.rest << 8 | ('0' + number % 10);
    digits.length++;
  }
  digits.length = tg_unknown(digits.length);

  return digits;
}

// Returns the length.
TG_FUNCTION int tg_write_reply(const struct tg_reply* reply, struct tg_reply_text* out,
                               __u32 seconds, __u32 how) {
  if (!reply || !out) {
    return 0;
  }
  const struct tg_gathered wait = tg_digits_of(seconds);
  const struct tg_gathered length =
      tg_digits_of(reply->body_bytes + reply->gaps_in_body * wait.length);
  __u64 from = tg_unknown(0);
  __u64 to = from;
  TG_NO_UNROLL
  for (int turn = 0; turn < TG_MAX_REPLY / 8 + TG_MAX_GAPS; turn++) {
    TG_OPAQUE(from);
    TG_OPAQUE(to);
    if (from >= TG_MAX_REPLY || to >= TG_MAX_REPLY) {
      break;
    }
    const __u64 word = tg_word_at(&reply->text[from]);
    const __u64 marks = tg_mark_below(word, TG_REPLY_BODY + 1);
    char* place = &out->bytes[to];
    tg_put_word(place, word);
    if (TG_LIKELY(!marks)) {
      from = tg_unknown(from + 8);
      to = tg_unknown(to + 8);
      continue;
    }
    const __u64 plain = tg_index(tg_bytes_before(marks), 8);
    const __u8 gap = word >> 8 * plain;
    place += plain;
    from = tg_unknown(from + plain + 1);
    to = tg_unknown(to + plain);
    if (gap == TG_REPLY_SECONDS || gap == TG_REPLY_LENGTH) {
      tg_put_word(place, gap == TG_REPLY_SECONDS ? wait.rest : length.rest);
      to += gap == TG_REPLY_SECONDS ? wait.length : length.length;
    } else if (gap == TG_REPLY_CLOSE) {
      tg_put_word(place, TG_WORD("Connecti"));
      tg_put_word(place + 8, TG_WORD("on: clos"));
      tg_put_word(place + 16, TG_WORD("e\r\n"));
      to += how & TG_WITH_CLOSE ? sizeof("Connection: close\r\n") - 1 : 0;
    } else if (gap == TG_REPLY_END || how & TG_WITHOUT_BODY) {
      break;
    }
  }
  return (int)to;
}
