#include "cli/commands.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "cli/print.h"
#include "daemon/state_dir.h"
#include "daemon/status.h"
#include "http/client.h"
#include "kernel/hooks.h"
#include "plane/commons.h"
#include "plane/plane.h"
#include "rules/parse.h"

namespace tollgate {
namespace {

using nlohmann::json;

constexpr Nanos kPatience = 30 * kSecond;

[[noreturn]] void fail_for_no_daemon(const StateDir& state) {
  throw Error("no daemon is running with the state directory {}{}", state.path().string(),
              Pins(state.path()).exist()
                  ? "; the kernel still enforces its rules (a fleet's `closed` or `strict` ones "
                    "drop all that they match), and `pause` and `detach` work"
                  : ", and nothing is attached for it; start one with `tollgate run`, or check "
                    "--state-dir and sudo");
}

json ask(const Invocation& invocation, const Request& request) {
  const StateDir state(invocation.state_dir);
  const auto response =
      state.exists() ? http_request(state.socket_path(), request, kPatience) : std::nullopt;
  if (!response) {
    fail_for_no_daemon(state);
  }
  if (response->status != 200) {
    throw Error("{}", trim(response->body));
  }
  return json::parse(response->body);
}

std::string count_rules(size_t count) {
  return fmt::format("{} rule{}", count, count == 1 ? "" : "s");
}

void report(const Invocation& invocation, const json& result, const std::string& sentence) {
  fmt::print("{}\n", invocation.json ? result.dump(2) : sentence);
}

RuleFile parse_installable(const std::string& text, const std::filesystem::path& file) {
  RuleFile rules = parse_rules(text, file.string());
  try {
    check_installable(rules);
  } catch (const Error& error) {
    throw Error("{}: {}", file.string(), error.what());
  }
  return rules;
}

std::vector<std::string> names_in_force(const StateDir& state, const PinnedState& kernel) {
  std::vector<std::string> names;
  if (kernel.rules) {
    std::ranges::copy_if(kernel.rules->names, std::back_inserter(names),
                         [](const char* name) { return name[0] != '\0'; });
  } else if (const auto saved = state.exists() ? state.load_rules() : std::nullopt) {
    std::ranges::transform(parse_rules(saved->text, saved->origin).rules, std::back_inserter(names),
                           &Rule::name);
  } else {
    fail_for_no_daemon(state);
  }
  return names;
}

}  // namespace

void check_rules(const Invocation& invocation, const std::filesystem::path& file) {
  const RuleFile rules = parse_installable(read_file(file, kMaxRuleFileBytes), file);
  report(invocation, json::parse(rules_json(rules)),
         fmt::format("{}: {}, no errors", file.string(), count_rules(rules.rules.size())));
}

void apply_rules(const Invocation& invocation, const std::filesystem::path& file) {
  const std::string text = read_file(file, kMaxRuleFileBytes);
  parse_installable(text, file);
  const json applied = ask(invocation, {"PUT", "/v1/rules", text});
  report(invocation, applied, fmt::format("applied {}", count_rules(applied.at("rules").size())));
}

void list_rules(const Invocation& invocation) {
  const json rules = ask(invocation, {"GET", "/v1/rules"});
  report(invocation, rules, format_rules(rules));
}

void show_status(const Invocation& invocation) {
  const json status = ask(invocation, {"GET", "/v1/status"});
  report(invocation, status, format_status(status));
}

// Goes straight to the kernel, so that it works when the daemon is dead or stuck.
void set_paused(const Invocation& invocation, const std::string& rule, bool paused) {
  const StateDir state(invocation.state_dir);
  Fd lock = state.exists() ? state.lock_pauses() : Fd();
  const PinnedState kernel{Pins(state.path())};
  const std::vector<std::string> names = names_in_force(state, kernel);
  Pauses pauses = state.load_pauses();
  if (!rule.empty() && std::ranges::count(names, rule) == 0 && !pauses.rules.contains(rule)) {
    throw Error("there is no rule {}; {}", quote(rule),
                suggest(rule, std::vector<std::string_view>(names.begin(), names.end())));
  }
  pauses.set(rule, paused);
  if (kernel.rules) {
    apply_pauses(pauses, *kernel.rules);
  }
  pause_in_directory(state.directory_path(), pauses);
  try {
    state.create();
    state.save(pauses);
  } catch (const Error& error) {
    throw Error("{}{}", kernel.rules ? "done, but only until the rules are next loaded: " : "",
                error.what());
  }
  lock = Fd();
  if (!kernel.rules) {
    http_request(state.socket_path(), {"POST", "/v1/reload-pauses"}, kPatience);
  }
  json now_paused = json::array();
  std::ranges::copy_if(names, std::back_inserter(now_paused),
                       [&](const std::string& name) { return pauses.covers(name); });
  report(invocation, {{"paused", now_paused}},
         fmt::format("{} {}", paused ? "paused" : "resumed", rule.empty() ? "every rule" : rule));
}

void detach(const Invocation& invocation) {
  const StateDir state(invocation.state_dir);
  const Pins pins(state.path());
  const bool attached = pins.exist();
  bool stopped = false;
  if (state.exists() && !state.try_lock()) {
    try {
      stopped = http_request(state.socket_path(), {"POST", "/v1/detach"}, 8 * kSecond).has_value();
    } catch (const Error& error) {
      fmt::print(stderr, "tollgate: detaching without the daemon: {}\n", error.what());
    }
    for (int waited = 0; stopped && waited < 300 && !state.try_lock(); ++waited) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  // Programs that link the library go on by themselves, and must stop refusing.
  pause_in_directory(state.directory_path(), {.all = true});
  Hooks::remove_all(pins);
  state.forget();
  report(invocation, {{"detached", attached}, {"daemon_stopped", stopped}},
         fmt::format("{}{}",
                     attached ? "detached" : "nothing was attached for " + state.path().string(),
                     stopped ? "; the daemon has stopped" : ""));
}

}  // namespace tollgate
