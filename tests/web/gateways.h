// Real proxies on the files of deploy/, as they are shipped. Each listens on port 8000.
#pragma once

#include "web/servers.h"

namespace tollgate::lab {

// "nginx", "haproxy", "caddy" or "traefik", in the thread's namespace. Nothing if Traefik has not
// been installed.
std::optional<WebServer> start_gateway(const std::string& name);

}  // namespace tollgate::lab
