#include "http/server.h"

#include <boost/asio/detached.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "base/error.h"

namespace tollgate {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using asio::use_awaitable;
using Generic = asio::generic::stream_protocol;
using Acceptor = asio::basic_socket_acceptor<Generic>;

constexpr std::chrono::seconds kPatience(30);
// Scrapers must not be able to take the descriptors that Redis and the CLI need.
constexpr long kMostConnections = 256;

struct Service {
  size_t max_body_bytes;
  Handler handler;
};

Task<Response> answer(const Service& service, http::request<http::string_body>& request) {
  const std::string target(request.target());
  try {
    co_return co_await service.handler({std::string(request.method_string()),
                                        target.substr(0, target.find('?')),
                                        std::move(request.body())});
  } catch (const std::runtime_error& error) {
    co_return Response{400, describe_error(error) + "\n"};
  }
}

Task<> converse(Generic::socket socket, std::shared_ptr<const Service> service) {
  beast::basic_stream<Generic> stream(std::move(socket));
  beast::flat_buffer buffer;
  for (bool keep_alive = true; keep_alive;) {
    http::request_parser<http::string_body> parser;
    parser.body_limit(service->max_body_bytes);
    stream.expires_after(kPatience);
    ErrorCode error;
    co_await http::async_read(stream, buffer, parser, asio::redirect_error(use_awaitable, error));
    if (error == http::error::end_of_stream || error == beast::error::timeout) {
      break;
    }
    Response result{error == http::error::body_limit ? 413U : 400U, error.message() + "\n"};
    if (!error) {
      result = co_await answer(*service, parser.get());
    }
    keep_alive = !error && parser.get().keep_alive();
    http::response<http::string_body> response(static_cast<http::status>(result.status),
                                               error ? 11 : parser.get().version());
    response.set(http::field::content_type, result.content_type);
    response.keep_alive(keep_alive);
    response.content_length(result.body.size());
    if (error || parser.get().method() != http::verb::head) {
      response.body() = std::move(result.body);
    }
    stream.expires_after(kPatience);
    co_await http::async_write(stream, response, use_awaitable);
  }
}

Task<> accept_forever(Acceptor acceptor, std::shared_ptr<const Service> service) {
  for (;;) {
    ErrorCode error;
    auto socket = co_await acceptor.async_accept(asio::redirect_error(use_awaitable, error));
    if (error) {
      co_await sleep_for(100 * kMillisecond);
    } else if (service.use_count() <= kMostConnections) {
      asio::co_spawn(acceptor.get_executor(), converse(std::move(socket), service), asio::detached);
    }
  }
}

Generic::endpoint resolve(asio::io_context& io, const Endpoint& endpoint) {
  using Resolver = asio::ip::tcp::resolver;
  if (endpoint.is_unix()) {
    return asio::local::stream_protocol::endpoint(endpoint.host);
  }
  return Resolver(io)
      .resolve(endpoint.host, std::to_string(endpoint.port), Resolver::passive)
      .begin()
      ->endpoint();
}

}  // namespace

void serve_http(asio::io_context& io, const Endpoint& endpoint, size_t max_body_bytes,
                Handler handler) {
  try {
    spawn(io.get_executor(),
          accept_forever(Acceptor(io, resolve(io, endpoint)),
                         std::make_shared<Service>(max_body_bytes, std::move(handler))));
  } catch (const boost::system::system_error& error) {
    throw Error("cannot listen on {}: {}", to_string(endpoint), describe_error(error));
  }
}

}  // namespace tollgate
