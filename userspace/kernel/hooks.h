// Keeps this host's programs on its interfaces.
#pragma once

#include "kernel/kernel_tables.h"
#include "kernel/xdp.h"

namespace tollgate {

class Hooks {
 public:
  // Attaches to `interfaces`, and detaches from any others that an earlier daemon used.
  Hooks(const Pins& pins, const KernelTables& tables, const std::vector<std::string>& interfaces,
        XdpMode mode);

  // The egress program costs every packet sent, so it is attached only while a rule needs it.
  void want_egress(bool wanted);
  // Puts back what has been removed, or lost with an interface that was made anew.
  void repair();

  [[nodiscard]] const std::vector<Attachment>& attachments() const { return attachments_; }

  // Removes everything that a host has in the kernel.
  static void remove_all(const Pins& pins);

 private:
  void attach(Attachment& attachment);

  const Pins& pins_;
  const KernelTables& tables_;
  XdpMode mode_;
  std::vector<Attachment> attachments_;
  bool egress_ = false;
};

}  // namespace tollgate
