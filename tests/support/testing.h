// What every test file needs.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "lab/dice.h"

namespace tollgate {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Empty if `action` throws no Error.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

// A property test, with the seed named in a failure.
inline void for_seeds(uint64_t count, const std::function<void(Dice&)>& property) {
  for (uint64_t seed = 1; seed <= count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    property(dice);
  }
}

}  // namespace tollgate
