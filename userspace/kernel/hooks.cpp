#include "kernel/hooks.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "kernel/egress.h"

namespace tollgate {

Hooks::Hooks(const Pins& pins, const KernelTables& tables,
             const std::vector<std::string>& interfaces, XdpMode mode)
    : pins_(pins), tables_(tables), mode_(mode) {
  std::vector<int> kept;
  for (const std::string& interface : interfaces) {
    if (const int index = interface_index(interface); std::ranges::count(kept, index) == 0) {
      attach(attachments_.emplace_back(Attachment{.interface = interface}));
      kept.push_back(index);
    }
  }
  for (const int index : attached_indexes(pins_)) {
    if (std::ranges::count(kept, index) == 0) {
      remove_egress(index);
    }
  }
  detach_xdp_except(pins_, kept);
}

void Hooks::attach(Attachment& attachment) {
  attachment = attach_xdp(pins_, attachment.interface, mode_, tables_.xdp_program());
  if (attachment.mode == XdpMode::kNative) {
    spdlog::info("attached to {} in native mode", attachment.interface);
  } else {
    spdlog::warn("attached to {} in generic mode: {}", attachment.interface,
                 attachment.why_generic);
  }
}

void Hooks::want_egress(bool wanted) {
  egress_ = wanted;
  for (const int index : wanted ? std::vector<int>() : attached_indexes(pins_)) {
    remove_egress(index);
  }
  repair();
}

void Hooks::repair() {
  const std::vector<int> attached = attached_indexes(pins_);
  for (Attachment& attachment : attachments_) {
    try {
      if (std::ranges::count(attached, attachment.index) == 0) {
        attachment.index = 0;
        attach(attachment);
      }
      if (egress_ && ensure_egress(attachment.index, tables_.egress_program())) {
        spdlog::info("watching {} for the flows that this host begins", attachment.interface);
      }
      attachment.error.clear();
    } catch (const Error& error) {
      if (std::exchange(attachment.error, error.what()) != error.what()) {
        spdlog::error("{}: {}", attachment.interface, error.what());
      }
    }
  }
}

void Hooks::remove_all(const Pins& pins) {
  if (pins.exist()) {
    const std::vector<int> indexes = attached_indexes(pins);
    detach_xdp_except(pins, {});
    std::ranges::for_each(indexes, remove_egress);
    pins.remove_all();
  }
}

}  // namespace tollgate
