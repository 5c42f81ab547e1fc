#pragma once

#include <filesystem>
#include <memory>

#include "base/endpoint.h"
#include "lab/process.h"
#include "redis/reply.h"

namespace tollgate::lab {

class RedisClient {
 public:
  explicit RedisClient(const Endpoint& server);
  [[nodiscard]] bool is_connected() const { return socket_.get() >= 0; }
  void send(const std::vector<Command>& commands);
  Reply receive();
  // What has arrived already.
  std::optional<Reply> poll();

 private:
  bool read(int flags);

  Fd socket_;

  ReplyReader reader_;
};

// A real redis-server on the outside network, with a blocking client on its Unix socket.
class RedisServer {
 public:
  // `config` holds lines of redis.conf.
  explicit RedisServer(const std::string& config = "", bool sentinel = false);

  void start();
  void kill();
  [[nodiscard]] Process& process() const { return *process_; }
  [[nodiscard]] Endpoint endpoint() const;
  [[nodiscard]] std::string address() const { return to_string(endpoint()); }
  [[nodiscard]] std::string url() const { return "redis://" + address(); }
  [[nodiscard]] std::string socket_path() const { return dir_ / "redis.sock"; }

  Reply call(const Command& command);
  std::vector<Reply> call_all(const std::vector<Command>& commands);

  const int port;

 private:
  std::filesystem::path dir_;
  bool sentinel_;
  std::unique_ptr<Process> process_;
  std::unique_ptr<RedisClient> client_;
};

}  // namespace tollgate::lab
