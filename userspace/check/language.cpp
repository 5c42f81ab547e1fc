#include "check/language.h"

#include <charconv>

#include "base/text.h"

namespace tollgate {
namespace {

// "de-ch" is served by "de-ch", else by "de", else by any other kind of "de".
const Message* find_message(std::span<const Message> messages, std::string_view range) {
  const auto primary = [](std::string_view tag) { return tag.substr(0, tag.find('-')); };
  for (std::string_view tag = range;; tag = tag.substr(0, tag.rfind('-'))) {
    if (const auto found = std::ranges::find(messages, tag, &Message::language);
        found != messages.end()) {
      return &*found;
    }
    if (tag == primary(tag)) {
      const auto kin = std::ranges::find(
          messages, tag, [&](const Message& message) { return primary(message.language); });
      return kin == messages.end() ? nullptr : &*kin;
    }
  }
}

}  // namespace

const Message& choose_message(std::span<const Message> messages, std::string_view accepted) {
  constexpr size_t kLongestList = 512;
  const Message* best = messages.data();
  double best_weight = 0;
  for (const std::string& item :
       split(lower(accepted.substr(0, messages.size() > 1 ? kLongestList : 0)), ",")) {
    double weight = 1;
    if (const size_t mark = item.find("q="); mark != std::string::npos) {
      std::from_chars(&item[mark + 2], item.data() + item.size(), weight);
    }
    const Message* found =
        find_message(messages, trim(std::string_view(item).substr(0, item.find(';'))));
    if (found != nullptr && weight > best_weight) {
      best = found;
      best_weight = weight;
    }
  }
  return *best;
}

}  // namespace tollgate
