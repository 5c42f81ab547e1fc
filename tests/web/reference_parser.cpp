#include "web/reference_parser.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace tollgate::lab {
namespace http = boost::beast::http;

struct ReferenceParser::State {
  State() {
    parser.header_limit(1 << 20);
    parser.body_limit(1 << 30);
  }
  http::request_parser<http::string_body> parser;
};

ReferenceParser::ReferenceParser() : state_(std::make_shared<State>()) {}

ReferenceParser::Progress ReferenceParser::advance() {
  auto& parser = state_->parser;
  const bool had_head = parser.is_header_done();
  while (!broken && !parser.is_done() && parser.is_header_done() == had_head) {
    if (!parser.got_some()) {
      unread_.erase(0, unread_.find_first_not_of("\r\n"));
    }
    boost::beast::error_code error = http::error::need_more;
    if (!unread_.empty()) {
      unread_.erase(0, parser.put(boost::asio::buffer(unread_), error));
    }
    if (error == http::error::need_more) {
      return Progress::kNone;
    }
    broken = error.failed();
  }
  if (broken) {
    return Progress::kNone;
  }
  auto& message = parser.get();
  if (!had_head) {
    request = {message.method_string(), message.target(),
               message.count("X-API-Key") == 1 ? message["X-API-Key"] : "", "",
               message.count(http::field::expect) > 0};
    return Progress::kHead;
  }
  request.body = std::move(message.body());
  state_ = std::make_shared<State>();
  return Progress::kWhole;
}

}  // namespace tollgate::lab
