#pragma once

#include <optional>

#include "base/time.h"
#include "http/message.h"

namespace tollgate {

// One request over a Unix socket. Nothing if no one listens there.
std::optional<Response> http_request(const std::string& socket_path, const Request& request,
                                     Nanos timeout);

}  // namespace tollgate
