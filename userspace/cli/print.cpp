#include "cli/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

namespace tollgate {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

// Text with control characters stays quoted and escaped, so that a terminal does not act on it.
std::string cell(const json& value) {
  constexpr size_t kListed = 4;
  if (value.is_array()) {
    Row items;
    for (size_t i = 0; i < std::min(kListed, value.size()); ++i) {
      items.push_back(cell(value[i]));
    }
    return fmt::format("{}{}", fmt::join(items, ","),
                       value.size() > kListed ? fmt::format(",+{}", value.size() - kListed) : "");
  }
  if (value.is_object()) {
    Row fields;
    for (const auto& [name, field] : value.items()) {
      fields.push_back(name + "=" + cell(field));
    }
    return fields.empty() ? "everything" : fmt::format("{}", fmt::join(fields, " "));
  }
  if (!value.is_string()) {
    return value.dump();
  }
  const auto& text = value.get_ref<const std::string&>();
  const bool plain = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  return plain ? text : fmt::format("{:?}", text);
}

std::string format_table(const json& records, const Row& fields) {
  std::vector<Row> rows = {fields};
  for (std::string& heading : rows.front()) {
    std::ranges::transform(heading, heading.begin(), [](char c) { return std::toupper(c); });
  }
  for (const json& record : records) {
    std::ranges::transform(fields, std::back_inserter(rows.emplace_back()),
                           [&](const std::string& field) { return cell(record.at(field)); });
  }
  Row lines(rows.size());
  for (size_t column = 0; column < fields.size(); ++column) {
    size_t width = 0;
    for (const Row& row : rows) {
      width = std::max(width, column + 1 < fields.size() ? row[column].size() + 2 : 0);
    }
    for (size_t line = 0; line < rows.size(); ++line) {
      lines[line] += fmt::format("{:<{}}", rows[line][column], width);
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string aside(const json& text) { return text.is_null() ? "" : " (" + cell(text) + ")"; }

std::string format_store(const json& redis) {
  if (redis.is_null()) {
    return "none; limits are this host's alone";
  }
  const std::string where =
      cell(redis.at("address")) +
      (redis.at("cluster") ? fmt::format(", a Cluster of {}", redis.at("shards").size()) : "");
  if (!redis.at("up")) {
    return where + ": FAILING" + aside(redis.at("error"));
  }
  return fmt::format("{}: up; hosts: {}; shared keys: {}", where, cell(redis.at("hosts")),
                     cell(redis.at("shared_keys")));
}

}  // namespace

std::string format_rules(const json& listing) {
  return format_table(listing.at("rules"),
                      {"name", "count", "limit", "burst", "algorithm", "key", "scope",
                       "on_store_failure", "strict", "mode", "match"});
}

std::string format_status(const json& status) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<11}{}\n", label, value);
  };
  for (const json& interface : status.at("interfaces")) {
    line("interface",
         fmt::format("{}: {}{}{}", cell(interface.at("name")), cell(interface.at("mode")),
                     aside(interface.at("reason")), aside(interface.at("error"))));
  }
  line("redis", format_store(status.at("redis")));
  const json& table = status.at("table");
  line("table", fmt::format("{:.1f}% of {} slots in use; evictions: {}",
                            100 * table.at("occupancy").get<double>(), cell(table.at("slots")),
                            cell(table.at("evictions"))));
  if (const json& connections = status.at("connections"); !connections.is_null()) {
    line("http",
         fmt::format("{} connections in {} seats; turned away: {}; bad requests: {}; "
                     "segments not followed: {}",
                     cell(connections.at("open")), cell(connections.at("seats")),
                     cell(connections.at("turned_away")), cell(connections.at("bad_requests")),
                     cell(connections.at("unfollowed_segments"))));
  }
  line("rules", fmt::format("version {}, from {}", cell(status.at("rules_version")),
                            cell(status.at("rules_origin"))));
  for (const char* warning : {"rules_error", "rules_file_differs"}) {
    if (!status.at(warning).is_null()) {
      line("warning", cell(status.at(warning)));
    }
  }
  text += "\n" + format_table(status.at("rules"), {"name", "count", "limit", "scope", "state",
                                                   "allowed", "limited", "shadow_limited"});
  for (const json& rule : status.at("rules")) {
    if (!rule.at("reason").is_null()) {
      text += fmt::format("\n{} is not enforced{} {}", cell(rule.at("name")),
                          rule.at("unread_connections") > 0 ? "" : ":", cell(rule.at("reason")));
    }
  }
  return text;
}

}  // namespace tollgate
