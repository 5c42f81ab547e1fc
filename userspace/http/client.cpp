#include "http/client.h"

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "base/async.h"
#include "base/error.h"

namespace tollgate {

std::optional<Response> http_request(const std::string& socket_path, const Request& request,
                                     Nanos timeout) {
  namespace http = boost::beast::http;

  asio::io_context io;
  asio::local::stream_protocol::socket socket(io);
  http::request<http::string_body> message(http::string_to_verb(request.method), request.path, 11,
                                           request.body);
  message.set(http::field::host, "tollgate");
  message.prepare_payload();
  boost::beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  parser.body_limit(UINT32_MAX);

  ErrorCode outcome = asio::error::timed_out;
  socket.async_connect({socket_path}, [&](ErrorCode error) {
    if (error) {
      outcome = error;
      return;
    }
    http::async_write(socket, message, [](ErrorCode, size_t) {});
    http::async_read(socket, buffer, parser, [&](ErrorCode result, size_t) { outcome = result; });
  });
  io.run_for(to_duration(timeout));
  if (outcome == asio::error::connection_refused ||
      outcome == boost::system::errc::no_such_file_or_directory) {
    return std::nullopt;
  }
  if (outcome) {
    throw Error("the daemon did not answer: {}", outcome.message());
  }
  return Response{parser.get().result_int(), std::move(parser.get().body())};
}

}  // namespace tollgate
