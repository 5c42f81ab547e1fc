#include "library/keys.h"

#include "tollgate/http/verdict.h"

namespace tollgate {
namespace {

std::string_view take_part(std::string_view& text) {
  const std::string_view part = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// What is not an address still names a client.
tg_key address_key_of(const tg_meter& meter, std::string_view text) {
  tg_address_text reading{};
  for (const unsigned char byte : text) {
    tg_address_byte(&reading, byte);
  }
  tg_key address;
  return tg_end_address(&reading, &address) ? tg_client_key(&meter, address) : digest_of(text);
}

}  // namespace

tg_key digest_with_blanks(std::string_view text) {
  tg_key_text key;
  tg_begin_key(&key, 0);
  for (const unsigned char byte : text) {
    tg_key_word(&key, byte, 1);
  }
  return tg_digest_end(&key.digest);
}

tg_key any_key_of(const tg_meter& meter, std::string_view text) {
  if (meter.key_sources[0] == 0) {
    return meter.keyed_by_address != 0 ? address_key_of(meter, text) : tg_key{};
  }
  tg_key key = meter.keyed_by_address != 0 ? address_key_of(meter, take_part(text)) : tg_key{};
  tg_head head;
  for (size_t part = 0; part < TG_KEY_PARTS && meter.key_sources[part] != 0; ++part) {
    const bool is_last = part + 1 == TG_KEY_PARTS || meter.key_sources[part + 1] == 0;
    head.keys[meter.key_sources[part] - 1] = digest_of(is_last ? text : take_part(text));
  }
  key = meter.keyed_by_address != 0 ? key : head.keys[meter.key_sources[0] - 1];
  tg_compound_key(&meter, &head, &key);
  return key;
}

}  // namespace tollgate
