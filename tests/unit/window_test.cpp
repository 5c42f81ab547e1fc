#include <map>

#include "support/bed.h"
#include "support/testing.h"

namespace tollgate {
namespace {

TEST(Window, AgreesWithCountingByHand) {
  for_seeds(40, [](Dice& dice) {
    const bool slides = dice.one_in(2);
    const auto limit = static_cast<double>(dice.pick<uint64_t>({1, 5, 100}));
    const auto window = dice.pick<Nanos>({kSecond, 7 * kSecond, kDay});
    MemoryBed bed(one_rule(fmt::format("limit: {}/{}s, algorithm: {}-window", limit,
                                       window / kSecond, slides ? "sliding" : "fixed")));
    std::map<uint64_t, double> counts;
    for (int i = 0; i < 3000; ++i) {
      bed.advance(dice.below(dice.one_in(100) ? 3 * window : window / static_cast<Nanos>(limit)));
      const uint64_t index = bed.now() / window;
      const double overlap = slides ? 1 - to_seconds(bed.now() % window) / to_seconds(window) : 0;
      const double excess = counts[index - 1] * overlap + counts[index] + 1 - limit;
      const bool passed = bed.offer(client(1)) == 1;
      ASSERT_TRUE(passed ? excess < 0.01 : excess > 0) << i << ": " << excess;
      counts[index] += passed ? 1 : 0;
    }
  });
}

TEST(Window, AWeekBeginsOnMonday) {
  MemoryBed bed(one_rule("limit: 1/week, algorithm: fixed-window"));
  constexpr Nanos kMonday = 1005 * kDay;  // 2 October 1972
  EXPECT_EQ(bed.offer(client(1)), 1);
  bed.set_time(kMonday - 1);
  EXPECT_EQ(bed.offer(client(1)), 0);
  bed.set_time(kMonday);
  EXPECT_EQ(bed.offer(client(1)), 1);
}

TEST(Window, CorrectingTheClockMovesItsEndAndMintsNothing) {
  const std::string rules = one_rule("limit: 5/min, algorithm: fixed-window");
  for (const int64_t seconds : {-86'420, -25, -5, 5, 25, 3620}) {
    MemoryBed bed(rules);
    bed.advance(10 * kSecond);
    EXPECT_EQ(bed.offer(client(1), 9), 5);
    bed.plane.utc_offset = seconds * static_cast<int64_t>(kSecond);
    bed.install(rules);
    bed.set_time(kStartOfTime + static_cast<Nanos>(60 - seconds % 60) * kSecond - 1);
    EXPECT_EQ(bed.offer(client(1), 9), 0) << seconds;
    bed.advance(1);
    EXPECT_EQ(bed.offer(client(1), 9), 5) << seconds;
  }
}

TEST(Window, AnEditKeepsBothCounts) {
  MemoryBed bed(one_rule("limit: 100/min, algorithm: sliding-window"));
  bed.offer(client(1), 8);
  bed.offer(client(2), 100);
  bed.advance(90 * kSecond);
  bed.offer(client(1), 2);
  bed.install(one_rule("limit: 10/min, algorithm: sliding-window"));
  EXPECT_EQ(bed.offer(client(1), 100), 10 - 4 - 2);
  EXPECT_EQ(bed.offer(client(2), 100), 5);
}

TEST(Window, BothCountsMoveToATableOfAnotherSize) {
  MemoryBed bed(one_rule("limit: 10/min, algorithm: sliding-window"));
  bed.offer(client(1), 10);
  bed.advance(90 * kSecond);
  auto larger = Mapped<tg_set>::anonymous(5000);
  copy_buckets(bed.tables->sets.all(), larger.all(), *bed.tables->rules, bed.now());
  bed.host.sets = larger.get();
  bed.host.set_count = larger.all().size();
  EXPECT_EQ(bed.offer(client(1), 10), 5);
}

TEST(Window, TheLastOnesCountSurvivesNewKeys) {
  MemoryBed bed(one_rule("limit: 10/min, algorithm: sliding-window"));
  bed.offer(client(0), 10);
  bed.advance(90 * kSecond);
  for (uint32_t number = 1; number < 50'000; ++number) {
    bed.offer(client(number));
  }
  EXPECT_EQ(bed.offer(client(0), 10), 5);
}

}  // namespace
}  // namespace tollgate
