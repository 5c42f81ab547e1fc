#include <nlohmann/json.hpp>

#include "daemon/status.h"
#include "rules/describe.h"

namespace tollgate {
namespace {

using nlohmann::json;

std::string dump(const json& document) {
  return document.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

json text_or_null(const std::string& text) { return text.empty() ? json() : json(text); }

std::string_view state_of(const RuleStatus& status) {
  const Counts& counts = status.counts;
  const bool has_read_nothing =
      counts[TG_COUNT_UNREAD] > 0 &&
      counts[TG_COUNT_ALLOWED] + counts[TG_COUNT_LIMITED] + counts[TG_COUNT_SHADOW_LIMITED] == 0;
  if (!status.why_not_enforced.empty() ||
      (has_read_nothing && status.rule->unreadable == Unreadable::kPass)) {
    return "not enforced";
  }
  if (status.paused) {
    return "paused";
  }
  return status.rule->mode == Mode::kShadow ? "shadow" : "enforced";
}

json store_json(const StoreStatus& store) {
  json shards = json::array();
  for (const ShardStatus& shard : store.shards) {
    shards.push_back(
        {{"address", shard.address}, {"up", shard.up}, {"error", text_or_null(shard.error)}});
  }
  return {{"address", store.address},
          {"up", store.up},
          {"error", text_or_null(store.error)},
          {"cluster", store.is_cluster},
          {"shards", shards},
          {"hosts", store.hosts},
          {"shared_keys", store.open_accounts},
          {"failing_seconds", to_seconds(store.failing_time)}};
}

json connections_json(const ConnectionCounts& counts) {
  return {{"open", counts.open},
          {"seats", counts.seats},
          {"turned_away", counts.events[TG_TABLE_FULL]},
          {"reset", counts.events[TG_ABORTS]},
          {"bad_requests", counts.events[TG_BAD_REQUESTS]},
          {"unfollowed_segments", counts.events[TG_UNFOLLOWED]}};
}

std::string reason_of(const RuleStatus& status) {
  const uint64_t unread = status.counts[TG_COUNT_UNREAD];
  return unread > 0 && status.why_not_enforced.empty() ? describe_unread(*status.rule, unread)
                                                       : status.why_not_enforced;
}

}  // namespace

std::string describe_unread(const Rule& rule, uint64_t connections) {
  return fmt::format(
      "on {} connection{} that could not be read (TLS, HTTP/2 or a full table) and {}; for TLS and "
      "HTTP/2, have the proxy ask the check service (--check)",
      connections, connections == 1 ? "" : "s",
      rule.unreadable == Unreadable::kReset && rule.mode == Mode::kEnforce ? "got a reset"
                                                                           : "passed");
}

std::string status_json(const Status& status) {
  json interfaces = json::array();
  for (const Attachment& attachment : status.interfaces) {
    interfaces.push_back(
        {{"name", attachment.interface},
         {"mode", attachment.index == 0 ? "detached" : name_of(attachment.mode, kXdpModeNames)},
         {"reason", text_or_null(attachment.why_generic)},
         {"error", text_or_null(attachment.error)}});
  }
  json rules = json::array();
  for (const RuleStatus& entry : status.rules) {
    const Rule& rule = *entry.rule;
    rules.push_back({{"name", rule.name},
                     {"count", name_of(rule.count, kCountNames)},
                     {"limit", to_string(rule.limit.rate, rule.unit())},
                     {"scope", name_of(rule.scope, kScopeNames)},
                     {"state", state_of(entry)},
                     {"reason", text_or_null(reason_of(entry))},
                     {"unread_connections", entry.counts[TG_COUNT_UNREAD]},
                     {"allowed", entry.counts[TG_COUNT_ALLOWED]},
                     {"limited", entry.counts[TG_COUNT_LIMITED]},
                     {"shadow_limited", entry.counts[TG_COUNT_SHADOW_LIMITED]}});
  }
  return dump({{"version", TOLLGATE_VERSION},
               {"ready", status.ready},
               {"interfaces", interfaces},
               {"rules", rules},
               {"rules_origin", status.rules_origin},
               {"rules_version", status.rules_version},
               {"rules_file_differs", text_or_null(status.file_differs)},
               {"rules_error", text_or_null(status.rules_error)},
               {"table",
                {{"slots", status.table_slots},
                 {"occupancy", status.table_occupancy},
                 {"evictions", status.evictions}}},
               {"connections", status.connections ? connections_json(*status.connections) : json()},
               {"redis", status.store ? store_json(*status.store) : json()}});
}

std::string rules_json(const RuleFile& file) {
  json rules = json::array();
  for (const Rule& rule : file.rules) {
    rules.push_back(describe(rule));
  }
  return dump({{"rules", rules}});
}

}  // namespace tollgate
