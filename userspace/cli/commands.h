// The commands other than `run`. Each prints its result, or throws an Error.
#pragma once

#include <filesystem>
#include <string>

namespace tollgate {

struct Invocation {
  std::filesystem::path state_dir;
  bool json = false;
};

void check_rules(const Invocation& invocation, const std::filesystem::path& file);
void apply_rules(const Invocation& invocation, const std::filesystem::path& file);
void list_rules(const Invocation& invocation);
void show_status(const Invocation& invocation);
// An empty name stands for every rule.
void set_paused(const Invocation& invocation, const std::string& rule, bool paused);
void detach(const Invocation& invocation);

}  // namespace tollgate
