// What decides where a message ends. Whatever two servers could read differently is malformed.
#pragma once

#include "tollgate/http/reader.h"

#define TG_NOT_A_NUMBER (1ULL << 60)

TG_INLINE void tg_add_digit(struct tg_framing* framing, __u64 digit, __u64 base) {
  framing->value = digit < base && framing->value < TG_NOT_A_NUMBER / 16
                       ? framing->value * base + digit
                       : TG_NOT_A_NUMBER;
}

TG_INLINE void tg_end_item(struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  const struct tg_gathered* item = &framing->text;
  switch (framing->role % TG_ROLE_KEY) {
    case TG_FIELD_LENGTH:
      reader->malformed |= !item->length || framing->value == TG_NOT_A_NUMBER ||
                           (framing->said & TG_HAS_LENGTH && framing->left != framing->value);
      framing->said |= TG_HAS_LENGTH;
      framing->left = framing->value;
      break;
    case TG_FIELD_ENCODING:
      reader->malformed |= (framing->said & TG_CHUNKED) != 0;
      framing->said |= TG_HAS_ENCODING | (TG_TOKEN_IS(item, "chunked") ? TG_CHUNKED : 0);
      break;
    case TG_FIELD_CONNECTION:
      framing->said |= TG_TOKEN_IS(item, "close") ? TG_CLOSES : 0;
      break;
    case TG_FIELD_EXPECT:
      framing->said |= TG_EXPECTS;
      break;
    default:
      framing->said |= TG_UPGRADES | (TG_TOKEN_IS(item, "h2c") ? TG_UPGRADES_TO_H2 : 0);
  }
  tg_begin_token(framing);
}

// The items of a header from TG_FIELD_LENGTH to TG_FIELD_UPGRADE.
TG_FUNCTION int tg_read_list(struct tg_reader* reader) {
  if (!reader) {
    return 0;
  }
  struct tg_framing* framing = &reader->framing;
  __u64 at = reader->at;
  TG_NO_UNROLL
  for (int count = 0; count < TG_STRIDE && at < reader->stop; count++, at++) {
    const __u64 byte = tg_byte(reader, at);
    if (byte == ',') {
      tg_end_item(reader);
    } else if (tg_is_blank(byte)) {
      framing->after_blank = framing->text.length != 0;
    } else {
      // Blanks within an item leave it neither a number nor a keyword.
      const __u64 kept = framing->after_blank ? ' ' : tg_lower(byte);
      tg_extend_token(&framing->text, kept, 1);
      tg_add_digit(framing, kept - '0', 10);
    }
  }
  if (tg_part_ends(reader, at)) {
    tg_end_item(reader);
  }
  return (int)at;
}

TG_FUNCTION int tg_read_chunk_size(struct tg_reader* reader) {
  if (!reader) {
    return 0;
  }
  struct tg_framing* framing = &reader->framing;
  __u64 at = reader->at;
  TG_NO_UNROLL
  for (int count = 0; count < TG_STRIDE && at < reader->stop; count++, at++) {
    const __u64 byte = tg_byte(reader, at);
    if (byte == ';') {
      framing->state = TG_IN_CHUNK_EXTENSION;
      return (int)reader->stop;
    }
    if (tg_is_blank(byte)) {
      framing->after_blank = true;
    } else {
      tg_add_digit(framing, framing->after_blank ? 16 : tg_hex_value(byte), 16);
      framing->text.length++;
    }
  }
  return (int)at;
}

TG_INLINE void tg_end_chunk_size(struct tg_reader* reader) {
  struct tg_framing* framing = &reader->framing;
  reader->malformed |= !framing->text.length || framing->value == TG_NOT_A_NUMBER;
  framing->left = framing->value;
  framing->state = framing->left ? TG_IN_CHUNK : TG_AT_FIELD;
}

TG_INLINE bool tg_is_interim(const struct tg_framing* framing) { return framing->status < 200; }

// RFC 9112, section 6.3.
TG_INLINE void tg_end_head(struct tg_reader* reader, enum tg_side side) {
  struct tg_framing* framing = &reader->framing;
  const __u32 said = framing->said;
  framing->said |= TG_PAST_HEAD;
  tg_begin_token(framing);
  if (side == TG_REQUESTS) {
    reader->malformed |= said & TG_HAS_ENCODING &&
                         (said & (TG_CHUNKED | TG_HAS_LENGTH | TG_IS_HTTP_1_0)) != TG_CHUNKED;
  } else if (reader->answers_head || tg_is_interim(framing) || framing->status == 204 ||
             framing->status == 304) {
    framing->state = TG_AT_START;
    return;
  } else if (said & TG_HAS_ENCODING || !(said & TG_HAS_LENGTH)) {
    framing->left = TG_NOT_A_NUMBER;  // until the connection closes
  }
  if (said & TG_CHUNKED) {
    framing->state = TG_IN_CHUNK_SIZE;
  } else {
    framing->state = framing->left ? TG_IN_BODY : TG_AT_START;
  }
}

// Whether the next `left` bytes mean nothing to the framing.
TG_INLINE bool tg_in_content(const struct tg_framing* framing) {
  return framing->state >= TG_IN_CHUNK;
}

// Passes over up to `count` bytes of content, unread. Returns how many.
TG_INLINE __u64 tg_skip_content(struct tg_framing* framing, __u64 count) {
  count = tg_least(count, framing->left);
  framing->left -= count;
  if (!framing->left) {
    framing->state = framing->state == TG_IN_CHUNK ? TG_AFTER_CHUNK : TG_AT_START;
  }
  return count;
}

TG_INLINE bool tg_in_head(const struct tg_framing* framing) {
  return framing->state != TG_AT_START && !(framing->said & TG_PAST_HEAD);
}

TG_INLINE bool tg_in_body(const struct tg_framing* framing) {
  return framing->state != TG_AT_START && framing->said & TG_PAST_HEAD;
}

// Stops gathering the facts of a request, perhaps in the middle of a line.
TG_INLINE void tg_skim_from_here(struct tg_reader* reader) {
  const __u32 field = reader->framing.role % TG_ROLE_KEY;
  reader->skims = true;
  reader->framing.role = field <= TG_FIELD_UPGRADE ? field : 0;
}
