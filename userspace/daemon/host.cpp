#include "daemon/host.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/crypto.h"

namespace tollgate {

namespace {

// After this long without a sign of the daemon, the library looks for another.
constexpr Nanos kAliveFor = 1500 * kMillisecond;

}  // namespace

Host::Host(const DaemonOptions& options, const StateDir& state, RuleFile rules)
    : state_(state),
      pins_(state.path()),
      tables_(make_tables(options)),
      commons_(kernel_ != nullptr ? kernel_->tallies() : Mapped<tg_tallies>::anonymous(1),
               state.directory_path()),
      plane_(*tables_, monotonic_now, secret_random),
      has_check_service_(options.check.has_value()),
      rules_(std::move(rules)) {
  if (kernel_ == nullptr) {
    install_in_plane(rules_);
    return;
  }
  const bool first_start = !tables_->rules;
  try {
    // Attached first: if that fails, the rules in force are still the old ones.
    hooks_.emplace(pins_, *kernel_, options.interfaces, options.xdp_mode, rules_);
    kernel_->pin(pins_);
    hooks_->prepare_for(rules_);
    install_in_plane(rules_);
    hooks_->follow(rules_);
  } catch (const std::exception&) {
    if (first_start) {
      Hooks::remove_all(pins_);
    }
    throw;
  }
}

std::unique_ptr<Tables> Host::make_tables(const DaemonOptions& options) {
  if (options.interfaces.empty()) {
    if (pins_.exist()) {
      throw Error(
          "the kernel still enforces this state directory's rules; give its --interface again, or "
          "run `tollgate detach` first");
    }
    return std::make_unique<MemoryTables>(options.max_keys);
  }
  std::ranges::for_each(options.interfaces, interface_index);
  mount_bpffs();
  auto tables = std::make_unique<KernelTables>(
      KernelOptions{.max_keys = options.max_keys, .max_connections = options.max_connections},
      &pins_);
  pins_.create();
  kernel_ = tables.get();
  return tables;
}

void Host::install_in_plane(const RuleFile& rules) {
  // `pause` writes to the rule set that is in force, so it must not come during the swap.
  const Fd lock = state_.lock_pauses();
  plane_.install(rules, state_.load_pauses(), [&] {
    commons_.publish(*tables_->rules);
    commons_.stay_alive_until(monotonic_now() + kAliveFor);
    if (on_rules_installed) {
      on_rules_installed(rules);
    }
  });
}

void Host::warn_of_idle_rules() const {
  std::map<std::string, std::vector<std::string_view>> idle_rules;
  for (const Rule& rule : rules_.rules) {
    idle_rules[why_not_enforced(rule)].push_back(rule.name);
  }
  idle_rules.erase("");
  for (const auto& [why, names] : idle_rules) {
    spdlog::warn("not enforcing {}: {}", fmt::join(names, ", "), why);
  }
}

void Host::install(RuleFile rules) {
  if (hooks_) {
    hooks_->prepare_for(rules);
  }
  install_in_plane(rules);
  rules_ = std::move(rules);
  std::erase_if(counts_, [&](const auto& entry) { return plane_.meter(entry.first).unit == 0; });
  // After the rules, so that flows which others began are known before their answers are seen.
  if (hooks_) {
    hooks_->follow(rules_);
  }
}

void Host::follow_clock(ClockReading reading) {
  constexpr Nanos kTolerance = 2 * kMillisecond;
  if (plane_.utc_offset && static_cast<Nanos>(std::abs(reading.utc_offset - *plane_.utc_offset)) <=
                               reading.error + kTolerance) {
    return;
  }
  plane_.utc_offset = reading.utc_offset;
  if (std::ranges::any_of(rules_.rules, [](const Rule& rule) {
        return rule.algorithm != Algorithm::kTokenBucket;
      })) {
    install_in_plane(rules_);
  }
}

bool Host::look_after() {
  if (hooks_ && !pins_.exist()) {
    return false;
  }
  commons_.stay_alive_until(monotonic_now() + kAliveFor);
  if (hooks_) {
    hooks_->look_after();
    warn_of_unread_connections();
  }
  return true;
}

void Host::warn_of_unread_connections() {
  for (const Rule& rule : rules_.rules) {
    if (!rule.reads_requests_at_nic()) {
      continue;
    }
    const uint64_t count = tables_->counts(plane_.meter_id(rule.name).value_or(0))[TG_COUNT_UNREAD];
    Unread& unread = unread_[rule.name];
    if (std::exchange(unread.count, count) < count && monotonic_now() >= unread.quiet_until) {
      unread.quiet_until = monotonic_now() + kHour;
      spdlog::warn("{} is not enforced {}", rule.name, describe_unread(rule, count));
    }
  }
}

void Host::pause(const Pauses& pauses) {
  const Fd lock = state_.lock_pauses();
  apply_pauses(pauses, *tables_->rules);
  commons_.publish(*tables_->rules);
}

void Host::detach() {
  pause({.all = true});
  Hooks::remove_all(pins_);
}

Host::~Host() { commons_.stay_alive_until(0); }

bool Host::is_ready() const {
  return !hooks_ || std::ranges::count(hooks_->attachments(), 0, &Attachment::index) == 0;
}

std::string Host::why_not_enforced(const Rule& rule) const {
  const Counts asked = commons_.counts(plane_.meter_id(rule.name).value_or(0));
  if ((rule.at_check && has_check_service_) || asked != Counts{}) {
    return "";
  }
  return rule.at_nic ? why_not_at_nic()
                     : "the daemon has no --check, and no program has asked about it";
}

std::string Host::why_not_at_nic() const {
  if (!hooks_) {
    return "the daemon has no --interface";
  }
  const auto& attachments = hooks_->attachments();
  return std::ranges::any_of(attachments, &Attachment::index) ? "" : "no interface is attached";
}

Status Host::status() {
  const Pauses pauses = state_.load_pauses();
  Status status{.ready = is_ready(),
                .rules_version = rules_.version,
                .interfaces = hooks_ ? hooks_->attachments() : std::vector<Attachment>(),
                .table_slots = tables_->sets.all().size() * TG_WAYS,
                .table_occupancy = plane_.occupancy(),
                .unreadable_packets = kernel_ != nullptr ? kernel_->unreadable_packets() : 0,
                .connections = hooks_ ? hooks_->connection_counts() : std::nullopt};
  for (const Rule& rule : rules_.rules) {
    const uint16_t id = plane_.meter_id(rule.name).value_or(0);
    Counts read = tables_->counts(id);
    std::ranges::transform(read, commons_.counts(id), read.begin(), std::plus());
    // A refund takes back an `allowed`, and Prometheus would read any fall as a restart.
    Counts& shown = counts_[id];
    const uint64_t evictions_before = shown[TG_COUNT_EVICTIONS];
    std::ranges::transform(shown, read, shown.begin(), std::ranges::max);
    evictions_ += shown[TG_COUNT_EVICTIONS] - evictions_before;
    status.rules.push_back({&rule, pauses.covers(rule.name), why_not_enforced(rule), shown});
  }
  status.evictions = evictions_;
  return status;
}

}  // namespace tollgate
