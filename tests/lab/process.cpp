#include "lab/process.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <thread>

#include "base/files.h"

namespace tollgate::lab {
namespace {

Fd capture() { return Fd(check(::memfd_create("output", MFD_CLOEXEC), "capture output")); }

std::string captured(const Fd& fd) {
  return read_file(fmt::format("/proc/self/fd/{}", fd.get()), SIZE_MAX);
}

pid_t start(const std::vector<std::string>& arguments, const Fd& out, const Fd& err) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) {
    argv.push_back(const_cast<char*>(argument.c_str()));
  }
  argv.push_back(nullptr);
  const pid_t pid = check(::fork(), "start {}", arguments[0]);
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(out.get(), STDOUT_FILENO);
    ::dup2(err.get(), STDERR_FILENO);
    ::execvp(argv[0], argv.data());
    ::perror(argv[0]);
    ::_exit(127);
  }
  return pid;
}

}  // namespace

Process::Process(const std::vector<std::string>& arguments)
    : out_(capture()), err_(capture()), pid_(start(arguments, out_, err_)) {}

Process::~Process() {
  signal(SIGKILL);
  reap(0);
}

void Process::signal(int number) const {
  if (!exit_code_) {
    ::kill(pid_, number);
  }
}

void Process::reap(int options) {
  if (int status = 0; !exit_code_ && ::waitpid(pid_, &status, options) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
}

bool Process::is_running() {
  reap(WNOHANG);
  return !exit_code_;
}

int Process::wait() {
  reap(0);
  return exit_code_.value_or(-1);
}

std::string Process::out() const { return captured(out_); }
std::string Process::err() const { return captured(err_); }

Nanos Process::cpu_time() const {
  clockid_t clock = 0;
  ::clock_getcpuclockid(pid_, &clock);
  return read_clock(clock);
}

Outcome run(const std::vector<std::string>& arguments) {
  Process process(arguments);
  return {process.wait(), process.out(), process.err()};
}

std::string shell(const std::string& command) {
  const Outcome outcome = run({"sh", "-ec", command});
  if (outcome.code != 0) {
    throw Error("`{}` failed: {}{}", command, outcome.err, outcome.out);
  }
  return outcome.out;
}

bool eventually(const std::function<bool()>& holds, Nanos patience) {
  const Nanos deadline = monotonic_now() + patience;
  while (!holds()) {
    if (monotonic_now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace tollgate::lab
