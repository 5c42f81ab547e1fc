#pragma once

#include <functional>

#include "base/async.h"
#include "base/endpoint.h"
#include "http/message.h"

namespace tollgate {

using Handler = std::function<Task<Response>(Request)>;

// Binds now, and serves on `io` for as long as that runs. An Error that the handler throws
// becomes a 400 with its text.
void serve_http(asio::io_context& io, const Endpoint& endpoint, size_t max_body_bytes,
                Handler handler);

}  // namespace tollgate
