// The programs of references.bpf.c.
#pragma once

#include <memory>
#include <string>

#include "base/handles.h"
#include "base/time.h"
#include "kernel/xdp.h"

struct references_bpf;

namespace tollgate::lab {

class References {
 public:
  // The port that the floor and the baseline match.
  static constexpr uint16_t kPort = 9000;

  explicit References(uint32_t baseline_keys = 1);

  [[nodiscard]] int program(const char* name) const;
  // A veth hears what XDP sends back from its peer only while this is attached to it.
  [[nodiscard]] Fd pass_all_on(const std::string& interface, XdpMode mode = XdpMode::kNative) const;
  [[nodiscard]] uint64_t passed() const;
  void set_baseline_limit(double per_second, double burst);

  // Aims the driver at a program, with sources drawn from that many keys.
  void aim(int subject, uint32_t keys, bool zipf = false);
  // Gives the frame to the subject `packets` times, from random keys. Safe from several threads.
  void drive(const std::string& frame, int packets) const;
  // Once from each key.
  void drive_every_key(const std::string& frame);

 private:
  std::shared_ptr<references_bpf> skeleton_;
};

}  // namespace tollgate::lab
