#include "web/servers.h"

#include "base/files.h"
#include "lab/sockets.h"

namespace tollgate::lab {

WebServer::WebServer(uint16_t port, const std::vector<std::string>& command)
    : process_(std::make_unique<Process>(command)) {
  if (!eventually([&] {
        return connect_within(100, "127.0.0.1", "127.0.0.1", port) || !process_->is_running();
      }) ||
      !process_->is_running()) {
    throw Error("{} did not start: {}", command[0], process_->err());
  }
}

WebServer WebServer::nginx(uint16_t port, const std::string& http, const std::string& main) {
  const std::filesystem::path dir = scratch_dir();
  std::string paths;
  for (const char* kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"}) {
    paths += fmt::format("{}_temp_path {};\n", kind, (dir / kind).string());
  }
  replace_file(
      dir / "nginx.conf",
      fmt::format("{}\ndaemon off; master_process off; pid {}; error_log stderr;\n"
                  "events {{ worker_connections 900; }}\n"
                  "http {{ access_log off; keepalive_requests 1000000000; client_max_body_size 0;\n"
                  "{}{}\n}}\n",
                  main, (dir / "pid").string(), paths, http));
  return {port, {"/usr/sbin/nginx", "-e", "stderr", "-c", dir / "nginx.conf"}};
}

WebServer WebServer::haproxy(uint16_t port, const std::string& sections) {
  const std::filesystem::path file = scratch_dir() / "haproxy.cfg";
  replace_file(file,
               "global\n nbthread 1\n maxconn 400\ndefaults\n mode http\n retries 0\n"
               " timeout connect 5s\n timeout client 60s\n timeout server 60s\n" +
                   sections + "\n");
  return {port, {"/usr/sbin/haproxy", "-db", "-f", file}};
}

WebServer WebServer::node(uint16_t port, const std::string& script) {
  return {port, {"node", "-e", script}};
}

WebServer nginx_api(const Machine& machine, const std::string& settings) {
  const Inside inside(machine.netns);
  return WebServer::nginx(8080, fmt::format(R"({}
      server {{ listen [::]:8080 ipv6only=off; location / {{ return 200 "served $request_uri"; }} }})",
                                            settings));
}

WebServer node_api(const Machine& machine, int keep_alive_milliseconds) {
  const Inside inside(machine.netns);
  return WebServer::node(8080, fmt::format(R"(
      require('http').createServer({{keepAliveTimeout: {}}}, (request, response) => {{
        request.resume().on('end', () => response.end('served ' + request.url));
      }}).listen(8080))",
                                           keep_alive_milliseconds));
}

WebServer nginx_balancer(const std::vector<const Machine*>& machines) {
  std::string servers;
  for (const Machine* machine : machines) {
    servers += fmt::format("server {}:8080; ", machine->address);
  }
  return WebServer::nginx(8000, fmt::format(R"(
      upstream api {{ {} keepalive 64; keepalive_requests 1000000000; }}
      server {{ listen 127.0.0.1:8000; location / {{
        proxy_pass http://api; proxy_http_version 1.1; proxy_next_upstream off;
        proxy_set_header Connection ""; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
      }} }})",
                                            servers));
}

WebServer haproxy_balancer(const std::vector<const Machine*>& machines) {
  std::string sections =
      "listen api\n bind 127.0.0.1:8000\n balance roundrobin\n http-reuse always\n option "
      "forwardfor\n";
  for (const Machine* machine : machines) {
    sections += fmt::format(" server host{} {}:8080\n", machine->number, machine->address);
  }
  return WebServer::haproxy(8000, sections);
}

}  // namespace tollgate::lab
