#include "redis/url.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace tollgate {
namespace {

constexpr uint16_t kRedisPort = 6379;
constexpr uint16_t kSentinelPort = 26379;

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      if (digits.size() < 2 ||
          std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) {
        throw Error("--redis has a stray %; write it as %25");
      }
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace

std::string RedisUrl::describe() const {
  std::vector<std::string> names;
  std::ranges::transform(seeds, std::back_inserter(names),
                         [](const Endpoint& seed) { return to_string(seed); });
  return fmt::format("{}{}{}", fmt::join(names, ","),
                     sentinel_master.empty() ? "" : "/" + sentinel_master,
                     login.database == 0 ? "" : fmt::format("/{}", login.database));
}

RedisUrl parse_redis_url(std::string_view text) {
  constexpr std::array<std::string_view, 5> kSchemes = {"redis", "rediss", "redis+sentinel",
                                                        "rediss+sentinel", "unix"};
  text = trim(text);
  const size_t scheme_end = text.find("://");
  const std::string scheme = lower(text.substr(0, scheme_end));
  if (scheme_end == std::string_view::npos || std::ranges::count(kSchemes, scheme) == 0) {
    throw Error("--redis takes a URL like redis://HOST:PORT; its scheme is one of {}",
                fmt::join(kSchemes, ", "));
  }
  text.remove_prefix(scheme_end + 3);
  RedisUrl url;
  url.tls = scheme.starts_with("rediss");
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
    const size_t colon = std::min(text.find(':'), at);
    url.login.user = percent_decode(text.substr(0, colon));
    url.login.password = colon < at ? percent_decode(text.substr(colon + 1, at - colon - 1)) : "";
    text.remove_prefix(at + 1);
  }
  if (scheme == "unix") {
    if (!text.starts_with('/')) {
      throw Error("--redis needs the socket's whole path, as in unix:///run/redis.sock");
    }
    url.seeds = {{percent_decode(text), 0}};
    return url;
  }

  const bool sentinel = scheme.ends_with("sentinel");
  const size_t slash = std::min(text.find('/'), text.size());
  for (const std::string& seed : split(text.substr(0, slash), ",")) {
    url.seeds.push_back(parse_endpoint(seed, sentinel ? kSentinelPort : kRedisPort));
  }
  if (url.seeds.empty() || std::ranges::count(url.seeds, "", &Endpoint::host) > 0) {
    throw Error("--redis names no host; write it like redis://HOST:PORT");
  }
  std::vector<std::string> path = split(text.substr(slash), "/");
  if (sentinel) {
    if (path.empty()) {
      throw Error("--redis names no master; write it like redis+sentinel://HOST:PORT/MASTER");
    }
    url.sentinel_master = percent_decode(path.front());
    path.erase(path.begin());
  }
  if (!path.empty()) {
    const std::string_view digits = path.front();
    if (path.size() > 1 || std::from_chars(digits.begin(), digits.end(), url.login.database) !=
                               std::from_chars_result{digits.end(), std::errc()}) {
      throw Error("--redis may end only in a database number, as in redis://HOST:PORT/2");
    }
  }
  return url;
}

}  // namespace tollgate
