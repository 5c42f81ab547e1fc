// Text eight bytes at a time. The first byte of the text is the lowest of the word.
#pragma once

#include "tollgate/core/portable.h"

// The eight bytes at `place`, however they are aligned.
TG_INLINE __u64 tg_word_at(const void* place) { return *(const tg_unaligned_word*)place; }

TG_INLINE void tg_put_word(void* place, __u64 word) { *(tg_unaligned_word*)place = word; }

// A literal of up to eight characters, as a constant.
#define TG_WORD(literal) tg_word_of(literal "\0\0\0\0\0\0\0")
TG_INLINE __u64 tg_word_of(const char* text) {
  __u64 word = 0;
  TG_UNROLL
  for (int i = 0; i < 8; i++) {
    word |= (__u64)(__u8)text[i] << 8 * i;
  }
  return word;
}

TG_INLINE __u64 tg_each_byte(__u8 value) { return 0x0101010101010101ULL * value; }

// Marks are the top bits of bytes. Only the first mark can be relied on.
TG_INLINE __u64 tg_mark_below(__u64 word, __u8 limit) {
  return (word - tg_each_byte(limit)) & ~word & tg_each_byte(0x80);
}

TG_INLINE __u64 tg_mark(__u64 word, __u8 byte) {
  return tg_mark_below(word ^ tg_each_byte(byte), 1);
}

// Eight if there is no mark.
TG_INLINE __u64 tg_bytes_before(__u64 marks) {
  return ((((marks - 1) & ~marks) >> 7) & tg_each_byte(1)) * tg_each_byte(1) >> 56;
}

TG_INLINE __u64 tg_first_bytes(__u64 word, __u64 count) {
  return word & ~(~0ULL << 4 * count << 4 * count);
}

TG_INLINE __u64 tg_least(__u64 a, __u64 b) { return a < b ? a : b; }

// Letters lose their case. Some punctuation merges too, which no name that is looked for holds.
TG_INLINE __u64 tg_fold(__u64 word) { return word | tg_each_byte(0x20); }

TG_INLINE __u64 tg_lower(__u64 byte) { return byte - 'A' < 26 ? byte | 0x20 : byte; }

TG_INLINE bool tg_is_blank(__u64 byte) { return byte == ' ' || byte == '\t'; }

// 16 if the byte is not a hexadecimal digit.
TG_INLINE __u64 tg_hex_value(__u64 byte) {
  if (byte - '0' < 10) {
    return byte - '0';
  }
  return (byte | 0x20) - 'a' < 6 ? (byte | 0x20) - 'a' + 10 : 16;
}

// Regroups text into whole words, so that a hash does not depend on where the text was cut.
struct tg_gathered {
  __u64 rest;
  __u64 length;
};

// Adds `count` bytes, above which `word` must be 0. True if that fills a word, now in `whole`.
TG_INLINE bool tg_gather(struct tg_gathered* text, __u64 word, __u64 count, __u64* whole) {
  const __u64 used = text->length % 8;
  *whole = text->rest | word << 8 * used;
  text->length += count;
  if (used + count < 8) {
    text->rest = *whole;
    return false;
  }
  text->rest = word >> 1 >> (63 - 8 * used);
  return true;
}

// Keeps the first eight bytes of a token, and its length.
TG_INLINE void tg_extend_token(struct tg_gathered* token, __u64 word, __u64 count) {
  if (token->length < 8) {
    token->rest |= tg_first_bytes(word, tg_least(count, 8)) << 8 * token->length;
  }
  token->length += count;
}

#define TG_TOKEN_IS(token, literal) \
  ((token)->length == sizeof(literal) - 1 && (token)->rest == TG_WORD(literal))
