// Keeps this host's programs on its interfaces.
#pragma once

#include "kernel/streams.h"
#include "kernel/xdp.h"
#include "rules/rule.h"

namespace tollgate {

class Hooks {
 public:
  // Attaches to `interfaces`, and detaches from any others that an earlier daemon used.
  Hooks(const Pins& pins, const KernelTables& tables, const std::vector<std::string>& interfaces,
        XdpMode mode, const RuleFile& rules);

  // Call these before and after rules are installed. The first does whatever can fail. Egress
  // programs cost every packet sent, so each is attached only while a rule needs it.
  void prepare_for(const RuleFile& rules);
  void follow(const RuleFile& rules);
  // Puts back what has been removed, or lost with an interface that was made anew, and takes away
  // what only connections that have since closed were keeping.
  void look_after();

  [[nodiscard]] const std::vector<Attachment>& attachments() const { return attachments_; }
  [[nodiscard]] std::optional<ConnectionCounts> connection_counts();

  // Removes everything that a host has in the kernel.
  static void remove_all(const Pins& pins);

 private:
  [[nodiscard]] XdpMode mode_for(const std::string& interface) const;
  void attach(Attachment& attachment);
  void repair(Attachment& attachment, bool is_attached);
  void load_streams();

  const Pins& pins_;
  const KernelTables& tables_;
  XdpMode mode_;
  std::vector<Attachment> attachments_;
  bool watches_flows_ = false;
  bool answers_ = false;
  Ports ports_;
  std::optional<Streams> streams_;
};

}  // namespace tollgate
