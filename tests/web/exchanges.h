// Numbered requests of mixed shapes, and the one response that belongs to each.
#pragma once

#include <string>
#include <vector>

#include "web/reference_parser.h"

namespace tollgate::lab {

// Each key may make one request a day. A request to be allowed has a key of its own, so that it is
// refused if it is charged twice.
constexpr const char* kOnceADay =
    "rules: [{name: api, match: {port: 8080, path: /n}, key: 'header:X-API-Key', limit: 1/day}]";
constexpr const char* kSpentKey = "spent";

struct Exchange {
  Exchange(uint64_t request_number, uint64_t seed);

  uint64_t number;
  bool is_allowed;
  // Whether a balancer could count on the connection staying open after a refusal.
  bool is_ordinary = true;
  ParsedRequest meaning;
  std::vector<std::string> writes;  // after an Expect, the last waits for 100 Continue
};

constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

uint64_t number_of(const ParsedRequest& request);
std::string response_to(const ParsedRequest& request);
std::string refusal_of(const ParsedRequest& request, uint64_t seconds, bool closes);

}  // namespace tollgate::lab
