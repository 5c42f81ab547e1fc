#pragma once

#include <sys/socket.h>

#include <string>

#include "base/handles.h"

namespace tollgate::lab {

class SocketAddress {
 public:
  SocketAddress(const std::string& host, uint16_t port);
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] static socklen_t size() { return sizeof(storage_); }
  [[nodiscard]] int family() const { return storage_.ss_family; }

 private:
  sockaddr_storage storage_{};
};

// In the thread's current namespace, with room to queue a whole test's datagrams.
Fd bound_socket(int type, const std::string& host, uint16_t port);
Fd listening_socket(const std::string& host, uint16_t port);
// Empty if the handshake takes longer than that.
Fd connect_within(int milliseconds, const std::string& from, const std::string& to, uint16_t port);

void send_to(const Fd& socket, const SocketAddress& to, std::string_view payload);
// Empty if nothing comes in that time.
std::string receive_within(int milliseconds, const Fd& socket);

}  // namespace tollgate::lab
