#include "web/campaign.h"

#include "support/testing.h"

namespace tollgate {
namespace {

// `make campaign` is the long run.
TEST(Campaign, EveryResponseIsExactOverABadWireAndAcrossRestarts) {
  const bool is_emulated = ::secure_getenv("TOLLGATE_EMULATED") != nullptr;
  const uint64_t requests = is_emulated ? 1500 : 20'000;
  for (const char* mode : {"native", "generic"}) {
    const lab::Campaign campaign{.requests = requests,
                                 .connections = is_emulated ? 50U : 400U,
                                 .xdp_mode = mode,
                                 .requests_between_restarts = requests * 3 / 5};
    EXPECT_THAT(campaign.run(), HasSubstr("1 restarts")) << mode;
  }
}

}  // namespace
}  // namespace tollgate
