#include "plane/replies.h"

#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "rules/request_syntax.h"

namespace tollgate {
namespace {

constexpr std::string_view kDefaultMessage =
    "{\"error\":\"rate limited\",\"retry_after\":{retry_after}}\n";
constexpr char kSeconds = TG_REPLY_SECONDS;

// As draft-ietf-httpapi-ratelimit-headers has it: whole requests in whole seconds.
std::string policy_of(const Rule& rule) {
  constexpr double kRounding = 1e-9;
  const double per_second = rule.limit.rate.per_second() / static_cast<double>(rule.cost);
  const double window =
      std::ceil(std::max(to_seconds(rule.limit.rate.period), 1 / per_second) - kRounding);
  return fmt::format("\"{}\";q={:.0f};w={:.0f}", rule.name,
                     std::floor(per_second * window * (1 + kRounding)), window);
}

// Returns how many bytes too long it is.
size_t write_reply(tg_reply& reply, std::string_view status, const std::string& fields,
                   std::string_view message) {
  const auto filled_with = [&](const std::string& seconds) {
    return boost::replace_all_copy(std::string(message), kRetryAfterPlaceholder, seconds);
  };
  const std::string body = filled_with({kSeconds});
  const bool is_json = nlohmann::json::accept(filled_with("1"));
  const std::string text =
      fmt::format("HTTP/1.1 {}\r\n{}Content-Type: {}\r\nContent-Length: {:c}\r\n{:c}\r\n{:c}{}",
                  status, fields, is_json ? "application/json" : "text/plain; charset=utf-8",
                  int{TG_REPLY_LENGTH}, int{TG_REPLY_CLOSE}, int{TG_REPLY_BODY}, body);
  reply.gaps_in_body = static_cast<uint32_t>(std::ranges::count(body, kSeconds));
  reply.body_bytes = static_cast<uint32_t>(body.size()) - reply.gaps_in_body;
  text.copy(reply.text, TG_MAX_REPLY);

  constexpr size_t kMoreDigits = 7;
  const size_t longest = text.size() + std::string_view("Connection: close\r\n").size() +
                         kMoreDigits * static_cast<size_t>(std::ranges::count(text, kSeconds));
  return longest - std::min<size_t>(longest, TG_MAX_REPLY);
}

}  // namespace

void compile_replies(const RuleFile& file, std::span<const uint16_t> meter_ids, tg_ruleset& out) {
  constexpr std::string_view kTooMany = "429 Too Many Requests";
  const std::string retry_after = fmt::format("Retry-After: {}\r\n", kSeconds);
  write_reply(out.replies[TG_REPLY_FOR_LOST_RULE], kTooMany, retry_after, kDefaultMessage);
  write_reply(out.replies[TG_REPLY_STORE_IS_DOWN], "503 Service Unavailable", retry_after,
              "{\"error\":\"rate limiter unavailable\",\"retry_after\":{retry_after}}\n");
  write_reply(out.replies[TG_REPLY_MALFORMED], "400 Bad Request", "",
              "{\"error\":\"malformed or ambiguous request\"}\n");
  write_reply(out.replies[TG_REPLY_TWO_KEYS], "400 Bad Request", "",
              "{\"error\":\"two different keys\"}\n");
  write_reply(out.replies[TG_REPLY_HEAD_TOO_LARGE], "431 Request Header Fields Too Large", "",
              "{\"error\":\"request head over 64 KB\"}\n");
  for (size_t i = 0; i < file.rules.size(); ++i) {
    const Rule& rule = file.rules[i];
    if (rule.counts_packets()) {
      continue;
    }
    const std::string fields =
        fmt::format("{}RateLimit: \"{}\";r=0;t={}\r\nRateLimit-Policy: {}\r\n", retry_after,
                    rule.name, kSeconds, policy_of(rule));
    if (const size_t excess = write_reply(out.replies[meter_ids[i]], kTooMany, fields,
                                          rule.message.value_or(std::string(kDefaultMessage)))) {
      throw Error("the reply of {} must fit {} bytes; shorten its message by {}", quote(rule.name),
                  int{TG_MAX_REPLY}, excess);
    }
  }
}

}  // namespace tollgate
