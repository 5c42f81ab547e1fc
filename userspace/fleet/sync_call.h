// The arguments and results of sync.lua.
#pragma once

#include <span>
#include <vector>

#include "fleet/key_names.h"
#include "leases/controller.h"
#include "redis/reply.h"

namespace tollgate {

constexpr size_t kMostReportsPerCall = 256;

Command sync_command(const std::string& script_sha, std::span<const Report> reports,
                     const Plane& plane, const KeyNames& names);
std::vector<Answer> read_answers(std::string_view packed, std::span<const Report> reports,
                                 const Plane& plane);
// Passes a message of the hot channel on to the controller.
void hear_announcement(std::string_view packed, const Plane& plane, const KeyNames& names,
                       Controller& controller, Nanos now);

}  // namespace tollgate
