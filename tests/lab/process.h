#pragma once

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/handles.h"
#include "base/time.h"

namespace tollgate::lab {

// A child that is killed when this object, or this process, ends.
class Process {
 public:
  explicit Process(const std::vector<std::string>& arguments);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  bool is_running();
  // The exit code, or 128 plus the signal.
  int wait();
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  [[nodiscard]] Nanos cpu_time() const;

 private:
  void reap(int options);

  Fd out_;
  Fd err_;
  pid_t pid_;
  std::optional<int> exit_code_;
};

struct Outcome {
  int code;
  std::string out;
  std::string err;
};

Outcome run(const std::vector<std::string>& arguments);
// Returns what the command printed, and throws if it fails.
std::string shell(const std::string& command);

// For what real processes do in real time. False if `holds` is still false after `patience`.
bool eventually(const std::function<bool()>& holds, Nanos patience = 20 * kSecond);

}  // namespace tollgate::lab
