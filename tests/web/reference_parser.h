// What a server makes of a stream of bytes, by Boost.Beast's parser and so by none of tollgate's.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace tollgate::lab {

struct ParsedRequest {
  std::string method;
  std::string target;
  std::string key;  // X-API-Key, if there is just one
  std::string body;
  bool expects_continue = false;
};

class ReferenceParser {
 public:
  ReferenceParser();

  void feed(std::string_view bytes) { unread_ += bytes; }
  // Each request is reported twice: when its head has come, and when all of it has.
  enum class Progress : uint8_t { kNone, kHead, kWhole };
  Progress advance();

  ParsedRequest request;
  bool broken = false;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::string unread_;
};

}  // namespace tollgate::lab
