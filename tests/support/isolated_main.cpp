// Runs tests that need the kernel, in namespaces of their own.

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <cstdlib>

#include "lab/network.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  spdlog::set_level(spdlog::level::off);
  try {
    if (!GTEST_FLAG_GET(list_tests)) {
      tollgate::lab::isolate();
    }
  } catch (const std::exception& error) {
    std::ignore = std::fprintf(stderr, "these tests cannot run here: %s\n", error.what());
    return ::secure_getenv("CI") != nullptr ? 1 : kSkipped;
  }
  return RUN_ALL_TESTS();
}
