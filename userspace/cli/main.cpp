#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/commands.h"
#include "cli/run_arguments.h"
#include "daemon/state_dir.h"

namespace tollgate {
namespace {

void add_run_options(CLI::App& command, RunArguments& run) {
  command.add_option("--rules", run.rules, "The rules file")->required()->type_name("FILE");
  command.add_option("--interface,-i", run.interfaces, "Limit what arrives here; may be repeated")
      ->type_name("IF")
      ->delimiter(',');
  command.add_option("--xdp-mode", run.xdp_mode, "auto falls back to generic, and says why")
      ->transform(CLI::IsMember(
          std::vector<std::string>(kXdpModeNames.begin(), kXdpModeNames.end()), CLI::ignore_case))
      ->capture_default_str();
  command
      .add_option("--max-keys", run.max_keys, "Size the table for this many keys, 43 bytes each")
      ->type_name("N")
      ->capture_default_str();
  command
      .add_option("--max-connections", run.max_connections,
                  "Follow this many under rules for requests, 2.3 KB each")
      ->type_name("N")
      ->capture_default_str();
  command.add_option("--metrics", run.metrics, "Serve /metrics, /healthz and /readyz")
      ->type_name("ADDR:PORT");
  CLI::Option* check =
      command
          .add_option("--check", run.check, "Serve /check and /v1/allow, here or on a Unix socket")
          ->type_name("ADDR:PORT|PATH");
  command.add_option("--check-threads", run.check_threads, "On this many cores")
      ->check(CLI::Range(1, 256))
      ->needs(check)
      ->capture_default_str();
  command.add_option("--group", run.group, "Who may use the library, and --check's Unix socket")
      ->type_name("NAME");
  CLI::Option* redis =
      command.add_option("--redis", run.redis, "Share limits through redis://HOST:PORT")
          ->type_name("URL");
  const auto add_file = [&](const char* name, std::string& path, const char* help) {
    command.add_option(name, path, help)->type_name("FILE")->needs(redis);
  };
  add_file("--redis-password-file", run.redis_password_file, "Or set TOLLGATE_REDIS_PASSWORD");
  add_file("--redis-ca-file", run.redis_ca_file, "Trust these certificates for rediss://");
  add_file("--secret-file", run.secret_file, "Hide clients in Redis; the same on every host");
  command.add_option("--redis-prefix", run.redis_prefix, "The start of every key in Redis")
      ->needs(redis)
      ->capture_default_str();
}

void start_logging() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("tollgate"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
}

int dispatch(int argc, char** argv) {
  CLI::App app("A rate limiter that decides in XDP and shares its limits through Redis.",
               "tollgate");
  app.require_subcommand(1);
  app.set_version_flag("--version", "tollgate " TOLLGATE_VERSION);
  Invocation invocation{.state_dir = StateDir::default_path()};
  RunArguments run;
  std::string operand;

  const auto add = [&](CLI::App& parent, const std::string& name, const char* help,
                       const std::function<void()>& action) -> CLI::App& {
    CLI::App& command = *parent.add_subcommand(name, help)->callback(action);
    command.add_option("--state-dir", invocation.state_dir, "Which host on this machine")
        ->type_name("DIR")
        ->default_str(invocation.state_dir);
    if (name != "run") {
      command.add_flag("--json", invocation.json, "Print JSON");
    }
    return command;
  };
  add_run_options(add(app, "run", "Enforce rules; they stay in force when this stops",
                      [&] {
                        start_logging();
                        std::ignore = std::signal(SIGPIPE, SIG_IGN);
                        run_daemon(to_options(run, invocation.state_dir));
                      }),
                  run);
  add(app, "status", "Show interfaces, Redis and each rule's counts",
      [&] { show_status(invocation); });
  add(app, "pause", "Stop refusing, but go on counting; needs no daemon", [&] {
    set_paused(invocation, operand, true);
  }).add_option("RULE", operand, "Every rule if left out");
  add(app, "resume", "Undo a pause", [&] {
    set_paused(invocation, operand, false);
  }).add_option("RULE", operand, "Every rule if left out");
  add(app, "detach", "Remove the limits from the kernel, and stop the daemon",
      [&] { detach(invocation); });

  CLI::App& rules =
      *app.add_subcommand("rules", "Check, apply or list rules")->require_subcommand(1);
  add(rules, "check", "Check a rules file", [&] { check_rules(invocation, operand); })
      .add_option("FILE", operand)
      ->required();
  add(rules, "apply", "Replace the rules in one step, keeping the buckets",
      [&] { apply_rules(invocation, operand); })
      .add_option("FILE", operand)
      ->required();
  add(rules, "list", "Show the rules in force", [&] { list_rules(invocation); });

  app.failure_message([](const CLI::App* root, const CLI::Error& error) {
    const bool lacks_command = root->get_subcommands().empty();
    return fmt::format("tollgate: {}\n{}", error.what(),
                       lacks_command
                           ? "Name a command first, and its options after it.\n\n" + root->help()
                           : "Run with --help for more.\n");
  });
  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace
}  // namespace tollgate

int main(int argc, char** argv) {
  try {
    return tollgate::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::ignore = std::fprintf(stderr, "tollgate: %s\n", error.what());
    return 1;
  }
}
