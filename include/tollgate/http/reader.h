// The state of reading HTTP/1.x. It has a fixed size however long a head is, so text can stop at
// any byte and go on later.
#pragma once

#include "tollgate/core/ruleset.h"
#include "tollgate/http/digest.h"

enum {
  TG_WINDOW_ROOM = 2048,
  TG_WINDOW = TG_WINDOW_ROOM - 8,
  TG_MAX_HEAD = 65536,
  // How many bytes or words one call takes. It bounds the verifier's work, and not the text.
  TG_STRIDE = 32,
};

enum tg_read_state {
  TG_AT_START,
  TG_IN_METHOD,
  TG_IN_TARGET,
  TG_IN_VERSION,
  TG_IN_STATUS,
  TG_AFTER_VERSION,  // the last in which a space ends a token
  TG_AT_FIELD,
  TG_IN_NAME,
  TG_IN_VALUE,
  TG_IN_CHUNK_SIZE,
  TG_IN_CHUNK_EXTENSION,
  TG_AFTER_CHUNK,
  TG_IN_CHUNK,
  TG_IN_BODY,
};

// What the head has said so far. They last until the next message begins.
enum {
  TG_HAS_LENGTH = 1 << 0,
  TG_HAS_ENCODING = 1 << 1,
  TG_CHUNKED = 1 << 2,
  TG_CLOSES = 1 << 3,
  TG_EXPECTS = 1 << 4,
  TG_UPGRADES = 1 << 5,
  TG_UPGRADES_TO_H2 = 1 << 6,
  TG_IS_HEAD = 1 << 7,
  TG_IS_CONNECT = 1 << 8,
  TG_IS_PREAMBLE = 1 << 9,  // of TLS, HTTP/2 or the PROXY protocol
  TG_IS_HTTP_1_0 = 1 << 10,
  TG_PAST_START_LINE = 1 << 11,
  TG_BARE_LINE_FEEDS = 1 << 12,
  TG_PAST_HEAD = 1 << 13,
  TG_MAY_BE_PREAMBLE = 1 << 14,
};

// Where messages begin and end: all that a response needs.
struct tg_framing {
  __u64 left;               // of the body or the chunk
  __u64 value;              // the hash of a name, or a number
  struct tg_gathered text;  // the token or the name under way
  __u32 head_bytes;
  __u16 said;
  __u16 role;
  __u16 status;
  __u8 state;
  __u8 after_return;
  __u8 after_blank;
  __u8 padding[3];
};

// A path's segment, a host or a parameter's name, as far as it has come.
struct tg_spelling {
  __u64 hash;
  __u64 hash_before_dot;
  __u16 length;
  __u8 dots;
  __u8 in_brackets;
  __u8 in_port;
  __u8 escape;  // how many characters of a %XX are still to come
  __u8 escaped;
  __u8 padding;
};

struct tg_address_text {
  struct tg_key front;  // the groups before "::", in their places
  struct tg_key back;
  __u32 ipv4;
  __u16 hexadecimal;
  __u16 decimal;
  __u8 digits;
  __u8 groups;
  __u8 dots;
  __u8 after_colon;
  __u8 has_gap;
  __u8 ended;
  __u8 broken;
  __u8 padding;
};

struct tg_key_text {
  struct tg_digest digest;
  __u32 after_blank;
  __u32 sources;  // a bit for each that it will be kept as
};

// What rules can see of a request.
struct tg_facts {
  __u16 method_group;
  __u16 host_group;
  __u16 path;  // the deepest node of the tree on its way
  __u16 depth_past_path;
  __u16 keys_found;
  __u16 keys_in_doubt;  // given twice, and not alike
  __u8 has_host;
  __u8 has_authority;  // in the target, which then overrides Host
  __u8 is_forwarded;
  __u8 has_client;
  // Servers differ on where such a request leads, so it meets the rules of every path or host.
  __u8 has_odd_separator;
  __u8 has_parent_segment;
  __u8 has_two_hosts;
  __u8 padding[5];
};

// A request's facts, and the parts of it that are still being read.
struct tg_head {
  struct tg_facts facts;
  __u64 stamp;  // of the vocabulary that they were read under
  __u32 mode;   // belongs to whichever part is being read
  __u32 padding;
  struct tg_key client;
  struct tg_spelling spelling;
  struct tg_key_text field;
  struct tg_key keys[TG_KEY_SOURCES];
  struct tg_key_text parameter;
  struct tg_address_text address;
};

// Always a constant, so that each program has only its own side's code.
enum tg_side { TG_REQUESTS, TG_RESPONSES };

// The caller copies text into the window and calls tg_open_window.
struct tg_reader {
  __u64 at;
  __u64 end;
  __u64 stop;  // of the span that is being handed to one part's reader
  __u8 span_is_last;
  __u8 skims;  // reads a request for its framing alone
  __u8 answers_head;
  __u8 from_proxy;
  __u8 malformed;
  __u8 padding[3];
  struct tg_framing framing;
  struct tg_head head;

  __u8 window[TG_WINDOW_ROOM + 8];
};

TG_INLINE bool tg_gathers_facts(const struct tg_reader* reader, enum tg_side side) {
  return side == TG_REQUESTS && !reader->skims;
}

// Zeros end every scan, so that loops need no test for the end.
TG_INLINE void tg_open_window(struct tg_reader* reader, __u64 length) {
  reader->at = 0;
  reader->end = length;
  tg_put_word(&reader->window[tg_index(length, TG_WINDOW_ROOM)], 0);
}

TG_INLINE __u64 tg_byte(const struct tg_reader* reader, __u64 at) {
  return reader->window[tg_index(at, TG_WINDOW_ROOM)];
}

TG_INLINE __u64 tg_word(const struct tg_reader* reader, __u64 at) {
  return tg_word_at(&reader->window[tg_index(at, TG_WINDOW_ROOM)]);
}

// Whether a part's reader that has come to `at` has seen the end of its part.
TG_INLINE bool tg_part_ends(const struct tg_reader* reader, __u64 at) {
  return at == reader->stop && reader->span_is_last;
}

TG_INLINE void tg_begin_token(struct tg_framing* framing) {
  framing->text.rest = 0;
  framing->text.length = 0;
  framing->value = 0;
  framing->after_blank = 0;
}
