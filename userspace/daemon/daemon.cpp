#include "daemon/daemon.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <boost/asio/signal_set.hpp>

#include "base/crypto.h"
#include "base/files.h"
#include "daemon/gateways.h"
#include "daemon/rule_source.h"
#include "fleet/rule_store.h"
#include "http/server.h"
#include "rules/parse.h"

namespace tollgate {
namespace {

Fd take_over(const StateDir& state) {
  state.create();
  Fd lock = state.try_lock();
  if (!lock) {
    throw Error("a daemon is already running with the state directory {}", state.path().string());
  }
  return lock;
}

// The same across restarts, so that a restart does not count as one more host.
std::string host_id(const StateDir& state) {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id", name.size());
  return fmt::format("{}/{}", name.data(), short_digest(boot + state.path().string()));
}

class Daemon {
 public:
  explicit Daemon(const DaemonOptions& options)
      : options_(options),
        state_(options.state_dir),
        lock_(take_over(state_)),
        file_(read_rules_file(options)) {
    std::optional<SavedRules> saved = state_.load_rules();
    if (saved && saved->fleet != file_.source.fleet && saved->text != file_.source.text) {
      const auto copy = state_.path() / "previous-rules.yaml";
      replace_file(copy, saved->text);
      spdlog::warn("--redis or its prefix has changed, so the last rules are set aside in {}",
                   copy.string());
    }
    ChosenRules chosen =
        !saved || file_wins(file_, *saved, false) ? file_ : choose(std::move(*saved));
    // Whatever can fail comes before the kernel is touched.
    std::optional<Connector> connector;
    std::optional<KeyNames> names;
    if (options.fleet) {
      connector.emplace(options.fleet->redis);
      names.emplace(options.fleet->prefix, options.fleet->secret,
                    options.fleet->redis.login.database);
    }
    listen();
    host_ = std::make_unique<Host>(options, state_, std::move(chosen.rules));
    remember(std::move(chosen.source));
    if (connector && names) {
      syncer_ = std::make_unique<Syncer>(io_, host_->plane(), std::move(*connector),
                                         std::move(*names), host_id(state_));
      rule_store_ = std::make_unique<RuleStore>(
          io_, *syncer_,
          RuleStore::Local{[this] { return VersionedRules{source_.version, source_.text}; },
                           [this](VersionedRules rules) {
                             install(choose(successor(std::move(rules), "the fleet")));
                           }});
    } else {
      Controller::go_alone(host_->plane(), monotonic_now());
    }
    gateways_->open(*host_, [this] {
      if (syncer_) {
        syncer_->wake();
      }
    });
  }

  void run() {
    spawn(io_.get_executor(), handle_signals());
    spawn(io_.get_executor(), look_after());
    io_.run();
    ::unlink(state_.socket_path().c_str());
  }

 private:
  void listen() {
    if (options_.metrics) {
      serve_http(*options_.metrics, {}, {{io_, std::bind_front(&Daemon::serve_metrics, this)}});
    }
    ::unlink(state_.socket_path().c_str());
    const mode_t mask = ::umask(0177);
    serve_http({state_.socket_path()}, {kMaxRuleFileBytes},
               {{io_, std::bind_front(&Daemon::serve_admin, this)}});
    ::umask(mask);
    gateways_ = std::make_unique<Gateways>(io_, options_, state_);
  }

  Status status() {
    Status status = host_->status();
    status.rules_origin = source_.origin;
    status.rules_error =
        reload_error_.empty() && rule_store_ ? rule_store_->problem() : reload_error_;
    status.file_differs = file_difference_;
    if (syncer_) {
      status.store = syncer_->status();
    }
    return status;
  }

  [[nodiscard]] SavedRules successor(VersionedRules rules, const char* origin) const {
    return {std::move(rules.text), origin, file_.source.file_digest, file_.source.fleet,
            rules.version};
  }

  void install(ChosenRules chosen) {
    host_->install(std::move(chosen.rules));
    remember(std::move(chosen.source));
  }

  Task<> apply(std::string text) {
    const uint64_t seen_version = source_.version;
    ChosenRules chosen = choose(successor({seen_version + 1, std::move(text)}, "rules apply"));
    if (rule_store_) {
      check_installable(chosen.rules);
      co_await rule_store_->publish({chosen.source.version, chosen.source.text}, seen_version);
    }
    // The fleet's announcement of these rules, or of later ones, may have come first.
    if (chosen.source.version > source_.version) {
      install(std::move(chosen));
    }
  }

  void reload_file() {
    ChosenRules file = read_rules_file(options_);
    check_installable(file.rules);
    file_ = std::move(file);
    reload_error_.clear();
    if (file_wins(file_, source_, true)) {
      install(file_);
    } else {
      compare_with_file();
    }
    if (rule_store_) {
      rule_store_->look_again();
    }
  }

  void compare_with_file() {
    file_difference_.clear();
    if (!have_same_effect(file_.rules, host_->rules())) {
      file_difference_ = fmt::format(
          "{} is not what is in force; {} would make it so", file_.source.origin,
          options_.fleet
              ? fmt::format("`rules apply`, or `version: {}` and SIGHUP,", source_.version + 1)
              : "SIGHUP");
      spdlog::warn(file_difference_);
    }
  }

  void remember(SavedRules source) {
    source_ = std::move(source);
    spdlog::info("rules in force: {}, version {}, from {}", host_->rules().rules.size(),
                 source_.version, source_.origin);
    host_->warn_of_idle_rules();
    compare_with_file();
    try {
      state_.save(source_);
    } catch (const Error& error) {
      spdlog::error("the rules will not survive a restart: {}", error.what());
    }
  }

  Task<Response> serve_metrics(const Request& request) {
    if (request.method != "GET" && request.method != "HEAD") {
      co_return Response{405, "use GET\n"};
    }
    if (request.path == "/metrics") {
      co_return Response{200, metrics_text(status()), "text/plain; version=0.0.4; charset=utf-8"};
    }
    if (request.path == "/readyz" && !host_->is_ready()) {
      co_return Response{503, "an interface is not attached\n"};
    }
    if (request.path == "/healthz" || request.path == "/readyz") {
      co_return Response{200, "ok\n"};
    }
    co_return Response{404, "try /metrics, /healthz or /readyz\n"};
  }

  Task<Response> serve_admin(Request& request) {
    const std::string route = request.method + " " + request.path;
    if (route == "GET /v1/status") {
      co_return Response{200, status_json(status()), kJson};
    }
    if (route == "PUT /v1/rules") {
      co_await apply(std::move(request.body));
    }
    if (route == "PUT /v1/rules" || route == "GET /v1/rules") {
      co_return Response{200, rules_json(host_->rules()), kJson};
    }
    if (route == "POST /v1/reload-pauses") {
      host_->pause(state_.load_pauses());
      co_return Response{200, "{}\n", kJson};
    }
    if (route == "POST /v1/detach") {
      host_->detach();
      spawn(io_.get_executor(), stop_after_answering());
      co_return Response{200, "{}\n", kJson};
    }
    co_return Response{404, "no such request\n"};
  }

  Task<> stop_after_answering() {
    co_await sleep_for(10 * kMillisecond);
    spdlog::info("detached");
    io_.stop();
  }

  Task<> handle_signals() {
    while (co_await signals_.async_wait(asio::use_awaitable) == SIGHUP) {
      try {
        reload_file();
      } catch (const std::runtime_error& error) {
        reload_error_ =
            fmt::format("the reload failed, so the running rules stay: {}", error.what());
        spdlog::error(reload_error_);
      }
    }
    for (const Rule& rule : host_->rules().rules) {
      if (syncer_ && rule.at_nic && rule.scope == Scope::kFleet &&
          rule.on_store_failure == FailurePolicy::kClosed) {
        spdlog::warn("{} fails closed: after 5 s without a daemon it refuses all that it matches",
                     rule.name);
      }
    }
    spdlog::info(options_.interfaces.empty()
                     ? "stopping"
                     : "stopping; the limits stay in force until `tollgate detach`");
    io_.stop();
  }

  Task<> look_after() {
    for (bool attached = true; attached; co_await sleep_for(kSecond)) {
      try {
        attached = host_->look_after();
        // In a fleet only Redis's clock counts, so that one host's wrong time mints nothing.
        if (const auto reading = syncer_ ? syncer_->clock() : ClockReading{local_utc_offset(), 0}) {
          host_->follow_clock(*reading);
        }
      } catch (const std::runtime_error& error) {
        spdlog::error(error.what());
      }
    }
    co_await stop_after_answering();
  }

  const DaemonOptions& options_;
  StateDir state_;
  Fd lock_;
  ChosenRules file_;
  SavedRules source_;
  std::string file_difference_;
  std::string reload_error_;
  std::unique_ptr<Host> host_;
  // Coroutines left in the loop are destroyed with it, after the syncer whose timers they await.
  asio::io_context io_{1};
  asio::signal_set signals_{io_, SIGHUP, SIGINT, SIGTERM};
  std::unique_ptr<Syncer> syncer_;
  std::unique_ptr<RuleStore> rule_store_;
  std::unique_ptr<Gateways> gateways_;
};

}  // namespace

void run_daemon(const DaemonOptions& options) { Daemon(options).run(); }

}  // namespace tollgate
