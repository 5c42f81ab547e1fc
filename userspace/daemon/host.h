// One host's data plane with its rules and its place in the kernel: the daemon, less the network.
#pragma once

#include "daemon/daemon.h"
#include "daemon/state_dir.h"
#include "daemon/status.h"
#include "kernel/hooks.h"
#include "plane/commons.h"
#include "plane/plane.h"

namespace tollgate {

class Host {
 public:
  // Enforces `rules` from the moment it returns.
  Host(const DaemonOptions& options, const StateDir& state, RuleFile rules);

  ~Host();
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  // All or nothing.
  void install(RuleFile rules);
  // Moves the ends of windows if they are further from UTC's than this reading could be.
  void follow_clock(ClockReading reading);
  // Puts back hooks that have gone. False once `detach` has removed the pins.
  bool look_after();
  // Those who are attached through the library go on, with every rule paused.
  void detach();
  // For tables in ordinary memory, which the CLI cannot reach by itself.
  void pause(const Pauses& pauses);
  void warn_of_idle_rules() const;

  [[nodiscard]] SharedTables share_tables() const { return commons_.share(*tables_); }
  [[nodiscard]] Plane& plane() { return plane_; }
  [[nodiscard]] const RuleFile& rules() const { return rules_; }
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] Status status();

  std::function<void(const RuleFile&)> on_rules_installed;

 private:
  std::unique_ptr<Tables> make_tables(const DaemonOptions& options);
  void install_in_plane(const RuleFile& rules);
  void warn_of_unread_connections();

  [[nodiscard]] std::string why_not_enforced(const Rule& rule) const;
  [[nodiscard]] std::string why_not_at_nic() const;

  const StateDir& state_;
  Pins pins_;
  KernelTables* kernel_ = nullptr;
  std::unique_ptr<Tables> tables_;
  Commons commons_;
  Plane plane_;
  bool has_check_service_;
  std::optional<Hooks> hooks_;
  RuleFile rules_;
  std::map<uint16_t, Counts> counts_;
  uint64_t evictions_ = 0;
  struct Unread {
    uint64_t count = 0;
    Nanos quiet_until = 0;
  };
  std::map<std::string, Unread> unread_;
};

}  // namespace tollgate
