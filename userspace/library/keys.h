// A caller's text as the key that the NIC would find for the same client.
#pragma once

#include <cstring>
#include <string_view>

#include "tollgate/http/keys.h"

namespace tollgate {

tg_key any_key_of(const tg_meter& meter, std::string_view text);

inline tg_key digest_of(std::string_view text) {
  tg_key_text key;
  tg_begin_key(&key, 0);
  for (size_t at = 0; at < text.size();) {
    const size_t left = text.size() - at;
    uint64_t word = 0;
    if (left >= sizeof(word)) {
      word = tg_word_at(&text[at]);
    } else if (text.size() >= sizeof(word)) {
      word = tg_word_at(&text[text.size() - sizeof(word)]) >> 8 * (sizeof(word) - left);
    } else {
      std::memcpy(&word, &text[at], left);
    }
    at += tg_key_word(&key, word, left) ?: 1;
  }
  return tg_digest_end(&key.digest);
}

inline tg_key key_of(const tg_meter& meter, std::string_view text) {
  const bool is_one_text =
      meter.key_sources[0] != 0 && meter.key_sources[1] == 0 && meter.keyed_by_address == 0;
  return is_one_text ? digest_of(text) : any_key_of(meter, text);
}

}  // namespace tollgate
