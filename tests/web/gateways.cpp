#include "web/gateways.h"

namespace tollgate::lab {

std::optional<WebServer> start_gateway(const std::string& name) {
  const std::string dir = scratch_dir();
  shell(fmt::format("cp -r {0}/deploy/* {1}; sed -i 's|/usr/local/share/tollgate|{1}|' {1}/*/*",
                    TOLLGATE_SOURCE, dir));
  if (name == "nginx") {
    return WebServer::nginx(8000, fmt::format("include {}/nginx/tollgate.conf;", dir));
  }
  if (name == "haproxy") {
    return WebServer(8000,
                     {"/usr/sbin/haproxy", "-db", "-n", "400", "-f", dir + "/haproxy/haproxy.cfg"});
  }
  if (name == "caddy") {
    return WebServer(8000, {"env", "-i", "HOME=" + dir, "/usr/bin/caddy", "run", "--config",
                            dir + "/caddy/Caddyfile"});
  }
  const auto traefik =
      std::filesystem::path(TOLLGATE_PROGRAM).parent_path() / "traefik/bin/traefik";
  if (!std::filesystem::exists(traefik)) {
    return std::nullopt;
  }
  return WebServer(8000, {"env", "-i", traefik, "--configFile", dir + "/traefik/traefik.yaml"});
}

}  // namespace tollgate::lab
