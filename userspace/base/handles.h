#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <span>
#include <utility>

#include "base/error.h"

namespace tollgate {

template <auto Release>
struct ReleaseWith {
  void operator()(auto* pointer) const { Release(pointer); }
};

// Owns an object of a C library.
template <typename T, auto Release>
using Owned = std::unique_ptr<T, ReleaseWith<Release>>;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) {
      ::close(fd_);
    }
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

inline Fd duplicate(int fd) {
  return Fd(check(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor"));
}

// An array in shared memory: a BPF map or a memfd, with the descriptor that names it.
template <typename T>
class Mapped {
 public:
  Mapped() = default;
  Mapped(Fd fd, size_t count) : fd_(std::move(fd)) {
    const size_t bytes = count * sizeof(T);
    void* data = ::mmap(nullptr, bytes, std::is_const_v<T> ? PROT_READ : PROT_READ | PROT_WRITE,
                        MAP_SHARED, fd_.get(), 0);
    check(data == MAP_FAILED ? -1 : 0, "map {} bytes", bytes);
    data_ = {static_cast<T*>(data), Unmap{bytes}};
  }

  static Mapped anonymous(size_t count) {
    Fd fd(
        check(::memfd_create("tollgate", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory"));
    check(::ftruncate(fd.get(), static_cast<off_t>(count * sizeof(T))), "size shared memory");
    return {std::move(fd), count};
  }

  [[nodiscard]] Mapped again() const { return {duplicate(fd()), all().size()}; }
  // Fixes a memfd's size. A BPF map needs none and takes none.
  void seal() const { ::fcntl(fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL); }

  [[nodiscard]] T* get() const { return data_.get(); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  [[nodiscard]] std::span<T> all() const { return {get(), data_.get_deleter().bytes / sizeof(T)}; }
  [[nodiscard]] int fd() const { return fd_.get(); }
  explicit operator bool() const { return get() != nullptr; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(T* data) const { ::munmap(const_cast<std::remove_const_t<T>*>(data), bytes); }
  };

  Fd fd_;
  std::unique_ptr<T, Unmap> data_{nullptr, Unmap{0}};
};

}  // namespace tollgate
