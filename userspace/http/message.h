#pragma once

#include <string>

namespace tollgate {

struct Request {
  std::string method;
  std::string path;  // without the query
  std::string body;
};

struct Response {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
};

}  // namespace tollgate
