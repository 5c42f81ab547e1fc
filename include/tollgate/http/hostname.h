// The host that a request is for, without its case, port or final dot.
#pragma once

#include "tollgate/http/spelling.h"

TG_INLINE void tg_hostname_byte(const struct tg_vocabulary* vocabulary, struct tg_head* head,
                                __u64 byte) {
  struct tg_spelling* spelling = &head->spelling;
  if (byte == '@') {
    tg_begin_spelling(vocabulary, spelling);
  } else if (byte == ':' && !spelling->in_brackets) {
    spelling->in_port = true;
  } else if (!spelling->in_port && !tg_is_blank(byte)) {
    spelling->in_brackets = byte == '[' || (spelling->in_brackets && byte != ']');
    spelling->dots = byte == '.';
    spelling->hash_before_dot = spelling->hash;
    tg_spell_byte(vocabulary, spelling, byte);
  }
}

TG_INLINE void tg_end_hostname(const struct tg_vocabulary* vocabulary, struct tg_head* head) {
  struct tg_spelling* spelling = &head->spelling;
  if (spelling->dots) {
    spelling->hash = spelling->hash_before_dot;
    spelling->length--;
  }
  head->facts.host_group = tg_meaning_of(vocabulary, spelling, TG_TERM_HOST);
}

// Like each reader of a part, it takes some of the span and returns how far it came.
TG_FUNCTION int tg_read_hostname(const struct tg_ruleset* rules, struct tg_reader* reader) {
  if (!rules || !reader) {
    return 0;
  }
  struct tg_head* head = &reader->head;
  __u64 at = reader->at;
  TG_NO_UNROLL
  for (int count = 0; count < TG_STRIDE && at < reader->stop; count++, at++) {
    tg_hostname_byte(&rules->vocabulary, head, tg_byte(reader, at));
  }
  if (tg_part_ends(reader, at)) {
    reader->malformed |= head->facts.has_host;
    head->facts.has_host = true;
    if (!head->facts.has_authority) {
      tg_end_hostname(&rules->vocabulary, head);
    }
  }
  return (int)at;
}
