#pragma once

#include <span>

#include "rules/rule.h"

namespace tollgate {

// The one that an Accept-Language value prefers (RFC 4647's lookup), or else the first.
const Message& choose_message(std::span<const Message> messages, std::string_view accepted);

}  // namespace tollgate
