// Unmodified web servers and balancers, each started in the thread's current namespace.
#pragma once

#include "lab/network.h"
#include "lab/process.h"

namespace tollgate::lab {

class WebServer {
 public:
  // Returns once something listens on the port.
  WebServer(uint16_t port, const std::vector<std::string>& command);
  // `http` goes into the block of that name, and `main` above it.
  static WebServer nginx(uint16_t port, const std::string& http, const std::string& main = "");
  // `sections` follow the defaults.
  static WebServer haproxy(uint16_t port, const std::string& sections);
  static WebServer node(uint16_t port, const std::string& script);

  [[nodiscard]] Process& process() const { return *process_; }

 private:
  std::unique_ptr<Process> process_;
};

// Each answers on port 8080 with "served " and the target.
WebServer nginx_api(const Machine& machine, const std::string& settings = "");
WebServer node_api(const Machine& machine, int keep_alive_milliseconds = 5000);

// Each listens on 127.0.0.1:8000 and pools its connections to the machines' port 8080. Neither
// tries a request again, so that every failure shows.
WebServer nginx_balancer(const std::vector<const Machine*>& machines);
WebServer haproxy_balancer(const std::vector<const Machine*>& machines);

}  // namespace tollgate::lab
