#include "lab/sockets.h"

#include <arpa/inet.h>
#include <poll.h>

#include <algorithm>

namespace tollgate::lab {

SocketAddress::SocketAddress(const std::string& host, uint16_t port) {
  auto& v4 = reinterpret_cast<sockaddr_in&>(storage_);
  auto& v6 = reinterpret_cast<sockaddr_in6&>(storage_);
  storage_.ss_family = host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  v4.sin_port = htons(port);  // at the same place in both
  ::inet_pton(family(), host.c_str(),
              family() == AF_INET ? static_cast<void*>(&v4.sin_addr) : &v6.sin6_addr);
}

Fd bound_socket(int type, const std::string& host, uint16_t port) {
  const SocketAddress address(host, port);
  Fd socket(check(::socket(address.family(), type | SOCK_CLOEXEC, 0), "open a socket"));
  const int room = 64 << 20;
  const int yes = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room));
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, port != 0 ? sizeof(yes) : 0);
  check(::bind(socket.get(), address.get(), SocketAddress::size()), "bind {}:{}", host, port);
  return socket;
}

Fd listening_socket(const std::string& host, uint16_t port) {
  Fd socket = bound_socket(SOCK_STREAM, host, port);
  check(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

Fd connect_within(int milliseconds, const std::string& from, const std::string& to, uint16_t port) {
  Fd socket = bound_socket(SOCK_STREAM, from, 0);
  const timeval patience{milliseconds / 1000, milliseconds % 1000 * 1000L};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  const bool connected =
      ::connect(socket.get(), SocketAddress(to, port).get(), SocketAddress::size()) == 0;
  return connected ? std::move(socket) : Fd();
}

void send_to(const Fd& socket, const SocketAddress& to, std::string_view payload) {
  check(::sendto(socket.get(), payload.data(), payload.size(), MSG_NOSIGNAL, to.get(),
                 SocketAddress::size()),
        "send");
}

std::string receive_within(int milliseconds, const Fd& socket) {
  pollfd waiting{socket.get(), POLLIN, 0};
  if (::poll(&waiting, 1, milliseconds) <= 0) {
    return "";
  }
  static thread_local std::string buffer(65536, '\0');
  const ssize_t size = ::recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  return buffer.substr(0, static_cast<size_t>(std::max<ssize_t>(size, 0)));
}

}  // namespace tollgate::lab
