#include "fleet/rule_store.h"

#include <spdlog/spdlog.h>

#include <charconv>

#include "base/crypto.h"
#include "fleet/scripts.h"

namespace tollgate {
namespace {

// Changes are announced, so this only has to catch a lost message or an emptied Redis.
constexpr Nanos kLookEvery = kSecond;
constexpr Nanos kConnectAgainAfter = 100 * kMillisecond;
constexpr Nanos kAdoptAgainAfter = 5 * kSecond;
constexpr Nanos kTransferTimeout = 10 * kSecond;
// Every host renews it and keeps a copy, so the rules expire only with the fleet.
constexpr const char* kKeepSeconds = "2592000";

uint64_t version_in(const Reply& field) {
  uint64_t version = 0;
  const std::string_view digits = field.text();
  if (std::from_chars(digits.begin(), digits.end(), version).ec != std::errc()) {
    throw Error("the rules in Redis have no version");
  }
  return version;
}

}  // namespace

RuleStore::RuleStore(asio::io_context& io, Syncer& syncer, Local local)
    : syncer_(syncer), local_(std::move(local)), alarm_(io) {
  syncer_.on_rules_announced = [this] { look_again(); };
  spawn(io.get_executor(), follow());
}

void RuleStore::look_again() {
  stale_ = true;
  alarm_.cancel();
}

Task<std::unique_ptr<Connection>> RuleStore::connect() {
  const std::optional<Endpoint> master = syncer_.master_of_group(0);
  if (!master) {
    throw Error("Redis has not been reached");
  }
  co_return co_await syncer_.connector().connect(*master);
}

Task<> RuleStore::follow() {
  std::unique_ptr<Connection> connection;
  std::optional<Endpoint> connected_to;
  for (;;) {
    stale_ = false;
    try {
      if (const auto master = syncer_.master_of_group(0); !connection || master != connected_to) {
        connected_to = master;
        connection = co_await connect();
      }
      co_await reconcile(*connection);
    } catch (const std::runtime_error& error) {
      spdlog::debug("cannot compare rules with Redis: {}", describe_error(error));
      connection.reset();
    }
    if (!stale_) {
      co_await nap(alarm_, connection ? kLookEvery : kConnectAgainAfter);
    }
  }
}

Task<> RuleStore::reconcile(Connection& connection) {
  const std::string key = syncer_.names().rules();
  const std::vector<Command> look = {{"HMGET", key, "version", "digest"},
                                     {"EXPIRE", key, kKeepSeconds}};
  const Reply stored = (co_await connection.call_all(look)).front();
  const VersionedRules own = local_.current();
  if (stored.at(0).is_nil() || version_in(stored.at(0)) < own.version) {
    stale_ = !co_await store(connection, own, static_cast<int64_t>(own.version) - 1) || stale_;
    co_return;
  }
  const std::string digest(stored.at(1).text());
  if (version_in(stored.at(0)) == own.version && digest == short_digest(own.text)) {
    problem_.clear();
    co_return;
  }
  if (digest == refused_digest_ && monotonic_now() < refused_until_) {
    co_return;
  }
  const Reply whole =
      co_await connection.call({"HMGET", key, "version", "digest", "text"}, kTransferTimeout);
  VersionedRules rules = {version_in(whole.at(0)), std::string(whole.at(2).text())};
  // This host may have moved on while the answer was on its way.
  if (rules.version < local_.current().version) {
    co_return;
  }
  try {
    local_.adopt(std::move(rules));
    problem_.clear();
  } catch (const std::runtime_error& error) {
    refused_digest_ = whole.at(1).text();
    refused_until_ = monotonic_now() + kAdoptAgainAfter;
    const std::string problem = fmt::format("cannot use the fleet's rules: {}", error.what());
    if (std::exchange(problem_, problem) != problem) {
      spdlog::error(problem_);
    }
  }
}

Task<bool> RuleStore::store(Connection& connection, const VersionedRules& rules,
                            int64_t highest_replaced) {
  const KeyNames& names = syncer_.names();
  const Reply stored = co_await connection.call(
      {"EVAL", std::string(rules_lua), "1", names.rules(), std::to_string(highest_replaced),
       std::to_string(rules.version), short_digest(rules.text), rules.text, kKeepSeconds,
       names.rules_channel()},
      kTransferTimeout);
  co_return stored.integer() == 1;
}

Task<> RuleStore::publish(VersionedRules rules, uint64_t seen_version) {
  bool stored = false;
  try {
    const auto connection = co_await connect();
    stored = co_await store(*connection, rules, static_cast<int64_t>(seen_version));
  } catch (const std::runtime_error& error) {
    throw Error(
        "cannot store the fleet's rules: {}. Until Redis is back, use `pause`, or give the --rules "
        "file `version: {}` and send SIGHUP",
        describe_error(error), rules.version);
  }
  if (!stored) {
    look_again();
    throw Error(
        "someone else has just changed the fleet's rules; see `rules list`, then try again");
  }
}

}  // namespace tollgate
