#include "fleet/sync_call.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "leases/tuning.h"

namespace tollgate {
namespace {

static_assert(std::endian::native == std::endian::little);

void pack(std::string& packed, std::initializer_list<double> values) {
  packed.append(reinterpret_cast<const char*>(std::data(values)), values.size() * sizeof(double));
}

double take_amount(std::string_view& packed) {
  double value = 0;
  std::memcpy(&value, packed.data(), sizeof(value));
  packed.remove_prefix(sizeof(value));
  if (!std::isfinite(value) || value < 0) {
    throw Error("Redis holds a bucket that tollgate did not write");
  }
  return value;
}

}  // namespace

Command sync_command(const std::string& script_sha, std::span<const Report> reports,
                     const Plane& plane, const KeyNames& names) {
  Command command = {"EVALSHA", script_sha, std::to_string(reports.size())};
  command.reserve(reports.size() + 6);
  std::string packed;
  for (const Report& report : reports) {
    command.push_back(names.bucket(report.key, plane.name(tg_meter_id_of(report.tag))));
    pack(packed, {report.rate, report.burst, report.used, to_seconds(report.age), report.want,
                  report.known_spent});
    packed += static_cast<char>(report.catching_up);
  }
  command.push_back(std::move(packed));
  pack(command.emplace_back(), {to_seconds(tuning::kLeaseSpan), to_seconds(tuning::kLongestWait),
                                to_seconds(tuning::kAnnounceEvery)});
  command.push_back(names.hot_channel());
  return command;
}

std::vector<Answer> read_answers(std::string_view packed, size_t expected) {
  if (packed.size() != expected * sizeof(Answer)) {
    throw Error("the sync script answered with {} bytes for {} keys", packed.size(), expected);
  }
  std::vector<Answer> answers(expected);
  for (Answer& answer : answers) {
    answer.spent = take_amount(packed);
    answer.granted = take_amount(packed);
  }
  return answers;
}

void hear_announcement(std::string_view packed, const Plane& plane, const KeyNames& names,
                       Controller& controller, Nanos now) {
  while (packed.size() > sizeof(double)) {
    const double spent = take_amount(packed);
    const std::string_view name = packed.substr(0, packed.find('\0'));
    packed.remove_prefix(std::min(name.size() + 1, packed.size()));
    if (const auto bucket = names.parse_bucket(name)) {
      if (const auto meter_id = plane.meter_id(bucket->rule)) {
        controller.hear_of_hot_key(*meter_id, bucket->key, spent, now);
      }
    }
  }
}

}  // namespace tollgate
