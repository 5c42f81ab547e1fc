#pragma once

#include <string>
#include <string_view>

namespace tollgate {

struct Request {
  std::string method;
  std::string path;  // without the query
  std::string body;
  std::string query;           // with its "?"
  std::string fields;          // each as "name: value\r\n"
  unsigned __int128 peer = 0;  // IPv4 is mapped into IPv6, and a Unix socket's peer is ::1

  // Calls `visit` with the name, the value and the whole line of each.
  void for_each_field(const auto& visit) const {
    for (std::string_view rest = fields; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n') + 1);
      const size_t colon = line.find(':');
      visit(line.substr(0, colon), line.substr(colon + 2, line.size() - colon - 4), line);
      rest.remove_prefix(line.size());
    }
  }
};

struct Response {
  unsigned status = 200;
  std::string body;
  std::string_view content_type = "text/plain; charset=utf-8";
  std::string fields;  // each as "name: value\r\n"
};

constexpr std::string_view kJson = "application/json";

}  // namespace tollgate
