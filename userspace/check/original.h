// The request that a proxy is asking about, read by the parser that the NIC uses.
#pragma once

#include "http/message.h"
#include "tollgate/http/verdict.h"

namespace tollgate {

constexpr std::string_view kCheckPath = "/check";

// Fills `out`, and uses `text` as scratch space. False if the original is malformed.
bool read_original(const Request& asking, const tg_ruleset& rules, std::string& text,
                   tg_request& out);

}  // namespace tollgate
