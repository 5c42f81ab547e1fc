#include "base/crypto.h"

#include <openssl/sha.h>
#include <sys/random.h>

#include "base/error.h"

namespace tollgate {

std::array<uint8_t, 32> sha256(std::string_view data) {
  std::array<uint8_t, 32> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(data.data()), data.size(), digest.data());
  return digest;
}

std::string to_hex(std::span<const uint8_t> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const uint8_t byte : bytes) {
    text += kDigits[byte / 16];
    text += kDigits[byte % 16];
  }
  return text;
}

std::string short_digest(std::string_view data) { return to_hex(sha256(data)).substr(0, 16); }

uint64_t secret_random() {
  uint64_t value = 0;
  check(::getrandom(&value, sizeof(value), 0), "read random bytes");
  return value;
}

}  // namespace tollgate
