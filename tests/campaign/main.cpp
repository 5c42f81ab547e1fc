// The long run of web/campaign.h: a quarter each in native and generic mode, with and without
// timestamps and SACK.
// Usage: campaign [REQUESTS [SEED]]

#include "rules/quantity.h"
#include "web/campaign.h"

int main(int argc, char** argv) try {
  using namespace tollgate;
  const uint64_t requests = parse_amount(argc > 1 ? argv[1] : "10M", Unit::kTokens);
  uint64_t seed = parse_amount(argc > 2 ? argv[2] : "1", Unit::kTokens);
  std::ignore = std::setvbuf(stdout, nullptr, _IOLBF, 0);
  lab::isolate();
  for (const char* mode : {"native", "generic"}) {
    for (const bool has_options : {true, false}) {
      const lab::Campaign campaign{
          .requests = requests / 4,
          .connections = 800,
          .seed = seed++,
          .xdp_mode = mode,
          .has_tcp_options = has_options,
          .requests_between_restarts = std::max<uint64_t>(requests / 40, 20'000)};
      fmt::print("{}, {} options, seed {}: {}\n", mode, has_options ? "with" : "without",
                 campaign.seed, campaign.run());
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::ignore = std::fprintf(stderr, "campaign: %s\n", error.what());
  return 1;
}
