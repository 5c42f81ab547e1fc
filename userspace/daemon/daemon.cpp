#include "daemon/daemon.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <boost/asio/signal_set.hpp>

#include "base/crypto.h"
#include "base/files.h"
#include "daemon/host.h"
#include "fleet/syncer.h"
#include "http/server.h"
#include "rules/parse.h"

namespace tollgate {
namespace {

constexpr const char* kJson = "application/json";

SavedRules read_rules_file(const std::filesystem::path& path) {
  std::string text = read_file(path, kMaxRuleFileBytes);
  const std::string digest = short_digest(text);
  return {std::move(text), path.string(), digest};
}

// A restart keeps what `rules apply` installed, unless the file has been edited since.
SavedRules rules_to_start_with(const DaemonOptions& options, const StateDir& state) {
  SavedRules file = read_rules_file(options.rules_file);
  std::optional<SavedRules> saved = state.load_rules();
  if (!saved || saved->file_digest != file.file_digest || saved->text == file.text) {
    return file;
  }
  spdlog::warn("keeping the rules that were applied after {} was read; SIGHUP goes back to it",
               file.origin);
  return std::move(*saved);
}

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
        source_(rules_to_start_with(options, state_)) {
    RuleFile rules = parse_rules(source_.text, source_.origin);
    // Whatever can fail comes before the kernel is touched.
    std::optional<Connector> connector;
    std::optional<KeyNames> names;
    if (options.fleet) {
      connector.emplace(options.fleet->redis);
      names.emplace(options.fleet->prefix, options.fleet->secret);
    }
    listen();
    host_ = std::make_unique<Host>(options, state_, std::move(rules));
    remember_rules();
    if (connector && names) {
      syncer_ = std::make_unique<Syncer>(io_, host_->plane(), std::move(*connector),
                                         std::move(*names), host_id(state_));
    } else {
      Controller::go_alone(host_->plane(), monotonic_now());
    }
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
      serve_http(io_, *options_.metrics, 0, std::bind_front(&Daemon::serve_metrics, this));
    }
    ::unlink(state_.socket_path().c_str());
    const mode_t mask = ::umask(0177);
    serve_http(io_, {state_.socket_path()}, kMaxRuleFileBytes,
               std::bind_front(&Daemon::serve_admin, this));
    ::umask(mask);
  }

  Status status() {
    Status status = host_->status();
    status.rules_origin = source_.origin;
    status.rules_error = reload_error_;
    if (syncer_) {
      status.store = syncer_->status();
    }
    return status;
  }

  void install(SavedRules source) {
    host_->install(parse_rules(source.text, source.origin));
    source_ = std::move(source);
    reload_error_.clear();
    remember_rules();
  }

  void remember_rules() {
    spdlog::info("rules in force: {}, from {}", host_->rules().rules.size(), source_.origin);
    try {
      state_.save(source_);
    } catch (const Error& error) {
      spdlog::error("the rules will not survive a restart: {}", error.what());
    }
  }

  Task<Response> serve_metrics(Request request) {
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

  Task<Response> serve_admin(Request request) {
    const std::string route = request.method + " " + request.path;
    if (route == "GET /v1/status") {
      co_return Response{200, status_json(status()), kJson};
    }
    if (route == "PUT /v1/rules") {
      install({std::move(request.body), "rules apply", source_.file_digest});
    }
    if (route == "PUT /v1/rules" || route == "GET /v1/rules") {
      co_return Response{200, rules_json(host_->rules()), kJson};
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
        install(read_rules_file(options_.rules_file));
      } catch (const std::runtime_error& error) {
        reload_error_ = error.what();
        spdlog::error("keeping the running rules: {}", reload_error_);
      }
    }
    spdlog::info(options_.interfaces.empty()
                     ? "stopping"
                     : "stopping; the limits stay in force until `tollgate detach`");
    io_.stop();
  }

  Task<> look_after() {
    do {
      co_await sleep_for(kSecond);
    } while (host_->look_after());
    co_await stop_after_answering();
  }

  const DaemonOptions& options_;
  StateDir state_;
  Fd lock_;
  SavedRules source_;
  std::string reload_error_;
  std::unique_ptr<Host> host_;
  // Coroutines left in the loop are destroyed with it, after the syncer whose timers they await.
  asio::io_context io_{1};
  asio::signal_set signals_{io_, SIGHUP, SIGINT, SIGTERM};
  std::unique_ptr<Syncer> syncer_;
};

}  // namespace

void run_daemon(const DaemonOptions& options) { Daemon(options).run(); }

}  // namespace tollgate
