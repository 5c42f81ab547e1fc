#pragma once

#include <string>

namespace tollgate {

// Collects what libbpf prints while it lives. That is where the verifier's and the driver's own
// explanations arrive.
class LibbpfLog {
 public:
  LibbpfLog();
  ~LibbpfLog();
  LibbpfLog(const LibbpfLog&) = delete;
  LibbpfLog& operator=(const LibbpfLog&) = delete;

  [[nodiscard]] std::string tail() const;
  // The kernel's last netlink explanation, or else the meaning of `error`.
  [[nodiscard]] std::string reason(int error) const;

 private:
  std::string text_;
  std::string* outer_;
};

}  // namespace tollgate
