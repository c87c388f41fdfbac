#include "fake_source.h"

namespace rcache {
namespace {

using Chunks = ReadAhead::Chunks;

// Ten rows of ten chunks of 16 KiB.
class ReadAheadRules : public testing::Test {
 protected:
  void SetUp() override {
    manager_.set_threads(2);
    source_.threads = 2;
  }

  std::optional<Chunks> guess_below(std::int64_t row, int threads = 2) {
    const Sweep down{.along = Sweep::Along::kRows, .layers = {0, 1}, .columns = {0, 128}};
    return ahead_.guess({layer_, {row, 1}, {0, 128}}, {{0, 1}, {row, 1}, {0, 128}}, down, threads);
  }

  const std::vector<std::int64_t> layer_ = {0};
  CacheManager manager_;
  FakeSource source_{{640, 640}, {64, 64}};
  FakeHandle handle_{manager_, "file", source_};
  ReadAhead ahead_{handle_.variable(), source_};
};

TEST_F(ReadAheadRules, GuessesOnceForEachChunkThatASweepEnters) {
  EXPECT_EQ(guess_below(0), (Chunks{10, 11, 20, 21}));
  EXPECT_EQ(guess_below(1), std::nullopt);
  EXPECT_EQ(guess_below(64, 1), std::nullopt);
  EXPECT_EQ(guess_below(512), (Chunks{90, 91}));
  EXPECT_EQ(ahead_.guess({layer_, {0, 1}, {0, 1}}, {{0, 1}, {0, 1}, {0, 1}}, {}, 2), Chunks());
}

TEST_F(ReadAheadRules, AGuessFillsAnEighthOfTheRoomAndAdviceHalf) {
  set_budget(manager_, kKiB * 16 * 16);
  EXPECT_EQ(guess_below(0), (Chunks{10, 11}));
  EXPECT_EQ(ahead_.on_advice({layer_, {64, 256}, {0, 128}}, 2), (Chunks{10, 11, 20, 21, 30, 31, 40, 41}));
  EXPECT_EQ(ahead_.on_advice({layer_, {0, 192}, {0, 192}}, 2), std::nullopt);
}

TEST_F(ReadAheadRules, CompanyFillsTheThreads) {
  EXPECT_EQ(ahead_.company_for(1, 2), 63);
  EXPECT_EQ(ahead_.company_for(65, 2), 1);
  EXPECT_EQ(ahead_.company_for(1, 1), 0);
}

TEST_F(ReadAheadRules, ExtrasArePaidForByTheFetchesThatHitsHaveSaved) {
  EXPECT_EQ(ahead_.extras_for({98}), Chunks());
  handle_.read({0}, {0, 1}, {64, 1});
  handle_.variable().loads_saved() = 1;
  EXPECT_EQ(ahead_.extras_for({0, 98}), (Chunks{99, 2, 3, 4}));
  EXPECT_EQ(ahead_.extras_for({50}), Chunks());
}

TEST_F(ReadAheadRules, IdleThreadsLoadOneLargeChunkForEachThatAHitHasSaved) {
  FakeSource source({1024, 1024}, {256, 256});
  source.threads = 4;
  FakeHandle handle(manager_, "large chunks", source);
  const ReadAhead ahead(handle.variable(), source);
  EXPECT_EQ(ahead.for_idle_threads({5}, 4), Chunks());
  ahead.note_read(4, /*first_of_its_handle=*/true, /*jumps=*/false);
  EXPECT_EQ(ahead.for_idle_threads({4, 5}, 2), Chunks());
  EXPECT_EQ(ahead.for_idle_threads({5}, 4), (Chunks{6, 7, 8}));
  EXPECT_EQ(ahead.for_idle_threads({15}, 4), Chunks{0});
  handle_.variable().loads_saved() = 1;
  EXPECT_EQ(ahead_.for_idle_threads({5}, 2), Chunks());
}

TEST_F(ReadAheadRules, AStreamKeepsWhatHalfOfTheRoomHolds) {
  EXPECT_EQ(ahead_.on_the_way_to(9, 100), (Range{0, 9}));
  EXPECT_EQ(ahead_.on_the_way_to(9, 8), (Range{5, 4}));
  EXPECT_EQ(ahead_.rest_of_stream(300), (Range{0, 100}));
  EXPECT_EQ(ahead_.rest_of_stream(150).count, 0);
}

}  // namespace
}  // namespace rcache
