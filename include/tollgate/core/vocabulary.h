// The words of a request that rules care about, found by hash so that none has to be kept whole.
#pragma once

#include "tollgate/core/portable.h"

enum {
  TG_MAX_TERMS = 4096,
  TG_TERM_SLOTS = 16 * TG_MAX_TERMS,
  TG_TERM_PROBES = 8,
  TG_TERM_MEANING = 0xffff,
  // Headers, parameters and cookies that keys are read from, in all rules together.
  TG_KEY_SOURCES = 16,
};

// A term of each kind means, in this order: a group, a group, a role, and a key source plus one.
// A path's segment means a node of the tree, and its kind is TG_TERM_SEGMENT plus its parent.
enum {
  TG_TERM_METHOD,
  TG_TERM_HOST,
  TG_TERM_FIELD,
  TG_TERM_QUERY,
  TG_TERM_COOKIE,
  TG_TERM_SEGMENT,
};

// A header's role is one of these, plus TG_ROLE_KEY times one more than its key source.
enum tg_field {
  TG_FIELD_OTHER,
  TG_FIELD_LENGTH,
  TG_FIELD_ENCODING,
  TG_FIELD_CONNECTION,
  TG_FIELD_EXPECT,
  TG_FIELD_UPGRADE,
  TG_FIELD_HOST,
  TG_FIELD_FORWARDED,
  TG_FIELD_COOKIE,
  TG_FIELD_AUTHORIZATION,
  TG_ROLE_KEY = 16,
};

struct tg_path_node {
  __u16 parent;
  __u16 group : 15;
  __u16 has_children : 1;
};

struct tg_vocabulary {
  __u64 salt;   // secret and odd, or a client could forge a name. Edits keep it.
  __u64 stamp;  // the same for two rule sets if a head begun under one can end under the other
  __u64 openings[4];  // a bit for the first four letters of each header that has a role
  __u32 slot_mask;    // the table is no larger than it has to be, to stay in few pages
  __u16 other_method_group;
  __u16 other_host_group;
  __u16 unread_group;  // what might apply to a request that cannot be read for certain
  __u16 cookie_sources;
  __u8 bearer_source;  // plus one
  __u8 reads_targets;
  __u8 reads_hosts;
  __u8 reads_queries;
  __u8 names_clients;    // some rule or exemption for requests has a `source`
  __u8 names_endpoints;  // or a `destination` or `source_port`
  __u8 reads_methods;

  struct tg_path_node paths[TG_MAX_TERMS];  // the root is 0
  __u64 terms[TG_TERM_SLOTS];               // a hash, with its meaning in the low bits
};

// A hash starts at the salt, and takes a byte or a word at a time.
TG_INLINE __u64 tg_spell(const struct tg_vocabulary* vocabulary, __u64 hash, __u64 next) {
  hash = (hash ^ next) * vocabulary->salt;
  return hash ^ hash >> 32;
}

TG_INLINE __u64 tg_term_of(const struct tg_vocabulary* vocabulary, __u64 hash, __u64 kind,
                           __u64 length) {
  return tg_spell(vocabulary, hash, kind << 32 | length) * 0x9e3779b97f4a7c15ULL;
}

TG_INLINE __u64 tg_opening_bit(__u64 folded) { return (__u32)((__u32)folded * 0x9e3779b1U) >> 24; }

TG_INLINE __u64 tg_term_slot(const struct tg_vocabulary* vocabulary, __u64 term, __u64 probe) {
  return tg_index(((term >> 48) + probe) & vocabulary->slot_mask, TG_TERM_SLOTS);
}

// 0 for a term that no rule names.
TG_INLINE __u32 tg_meaning(const struct tg_vocabulary* vocabulary, __u64 term) {
  TG_NO_UNROLL
  for (__u64 probe = 0; probe < TG_TERM_PROBES; probe++) {
    const __u64 held = vocabulary->terms[tg_term_slot(vocabulary, term, probe)];
    if (!held || (held ^ term) <= TG_TERM_MEANING) {
      return held & TG_TERM_MEANING;
    }
  }
  return 0;
}
