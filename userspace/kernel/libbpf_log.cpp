#include "kernel/libbpf_log.h"

#include <bpf/libbpf.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/handles.h"
#include "base/text.h"

namespace tollgate {
namespace {

// libbpf's callback takes no context.
thread_local std::string* current_text = nullptr;

int collect(libbpf_print_level level, const char* format, va_list arguments) {
  char* formatted = nullptr;
  if (level == LIBBPF_WARN && current_text != nullptr &&
      ::vasprintf(&formatted, format, arguments) >= 0) {
    *current_text += Owned<char, ::free>(formatted).get();
  }
  return 0;
}

}  // namespace

LibbpfLog::LibbpfLog() : outer_(std::exchange(current_text, &text_)) { libbpf_set_print(collect); }

LibbpfLog::~LibbpfLog() { current_text = outer_; }

std::string LibbpfLog::tail() const {
  constexpr size_t kKept = 2000;
  return text_.substr(text_.size() - std::min(kKept, text_.size()));
}

std::string LibbpfLog::reason(int error) const {
  constexpr std::string_view kMarker = "Kernel error message:";
  const size_t at = text_.rfind(kMarker);
  if (at == std::string::npos) {
    return describe_errno(std::abs(error));
  }
  const std::string_view rest = std::string_view(text_).substr(at + kMarker.size());
  return std::string(trim(rest.substr(0, rest.find('\n'))));
}

}  // namespace tollgate
