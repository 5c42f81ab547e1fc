#include "lab/redis_server.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "base/files.h"
#include "lab/network.h"
#include "lab/sockets.h"

namespace tollgate::lab {
namespace {

int next_port() {
  static int last = 7000;
  return ++last;
}

}  // namespace

RedisClient::RedisClient(const Endpoint& server) {
  if (!server.is_unix()) {
    socket_ = connect_within(5000, server.host, server.host, server.port);
    return;
  }
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  server.host.copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0) {
    socket_ = std::move(socket);
  }
}

void RedisClient::send(const std::vector<Command>& commands) {
  std::string wire;
  for (const Command& command : commands) {
    append_command(wire, command);
  }
  check(::send(socket_.get(), wire.data(), wire.size(), MSG_NOSIGNAL), "write to Redis");
}

bool RedisClient::read(int flags) {
  static thread_local std::array<char, 65536> chunk;
  const ssize_t size = ::recv(socket_.get(), chunk.data(), chunk.size(), flags);
  if (size > 0) {
    reader_.feed({chunk.data(), static_cast<size_t>(size)});
  }
  return size > 0;
}

Reply RedisClient::receive() {
  std::optional<Reply> reply = reader_.next();
  for (; !reply; reply = reader_.next()) {
    if (!read(0)) {
      throw Error("Redis closed the connection");
    }
  }
  return *reply;
}

std::optional<Reply> RedisClient::poll() {
  std::optional<Reply> reply = reader_.next();
  return reply || !read(MSG_DONTWAIT) ? reply : reader_.next();
}

RedisServer::RedisServer(const std::string& config, bool sentinel)
    : port(next_port()), dir_(scratch_dir()), sentinel_(sentinel) {
  replace_file(dir_ / "redis.conf",
               fmt::format("port {}\nbind {}\nprotected-mode no\ndir {}\nunixsocket {}\n{}\n{}\n",
                           port, kServiceAddress, dir_.string(), socket_path(),
                           sentinel ? "" : "save \"\"\nrepl-diskless-sync-delay 0", config));
  start();
}

void RedisServer::start() {
  std::vector<std::string> arguments = {"redis-server", dir_ / "redis.conf"};
  if (sentinel_) {
    arguments.emplace_back("--sentinel");
  }
  process_ = std::make_unique<Process>(arguments);
  eventually([&] {
    client_ = std::make_unique<RedisClient>(Endpoint{socket_path()});
    return client_->is_connected() || !process_->is_running();
  });
  if (!client_->is_connected()) {
    throw Error("redis-server did not start: {}{}", process_->out(), process_->err());
  }
}

void RedisServer::kill() {
  process_->signal(SIGKILL);
  process_->wait();
}

Endpoint RedisServer::endpoint() const { return {kServiceAddress, static_cast<uint16_t>(port)}; }

Reply RedisServer::call(const Command& command) { return call_all({command}).front(); }

std::vector<Reply> RedisServer::call_all(const std::vector<Command>& commands) {
  client_->send(commands);
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) {
    replies.push_back(client_->receive());
  }
  return replies;
}

}  // namespace tollgate::lab
