#include <chrono>
#include <thread>

#include "fake_source.h"

namespace rcache {
namespace {

class ReadingAhead : public testing::Test {
 protected:
  ReadingAhead() {
    manager_.set_threads(2);
    source_.threads = 2;
  }

  // The deadline only keeps a failure from hanging.
  bool arrives(std::int64_t slab, std::int64_t row, std::int64_t column) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (!handle_.variable().has(handle_.variable().grid().index_of(slab, row, column))) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::yield();
    }
    return true;
  }

  CacheManager manager_;
  FakeSource source_{{16, 200, 200}, {4, 10, 10}};
  FakeHandle handle_{manager_, "file", source_};
};

TEST_F(ReadingAhead, FollowsRows) {
  for (std::int64_t row = 0; row < 3; ++row) handle_.read({5}, {row, 1}, {20, 30});
  EXPECT_TRUE(arrives(1, 1, 4));
}

TEST_F(ReadingAhead, FollowsTilesAroundTheCorner) {
  for (std::int64_t left = 0; left < 200; left += 10) handle_.read({0}, {0, 10}, {left, 10});
  EXPECT_TRUE(arrives(0, 1, 0));
}

TEST_F(ReadingAhead, FollowsLayersAndBelongsToTheirAccessor) {
  for (std::int64_t layer = 0; layer < 4; ++layer) handle_.read({layer}, {0, 20}, {0, 10}, "maps");
  EXPECT_TRUE(arrives(1, 0, 0) && arrives(1, 1, 0));
  manager_.clear_accessor("maps");
  EXPECT_EQ(manager_.statistics().bytes_cached, 0);
}

TEST_F(ReadingAhead, TakesAdviceThatFits) {
  const std::vector<std::int64_t> layers = {9};
  handle_.reader.advise({layers, {50, 20}, {50, 10}});
  EXPECT_TRUE(arrives(2, 5, 5) && arrives(2, 6, 5));
  set_budget(manager_, 100 * kKiB);
  handle_.reader.advise({layers, {0, 200}, {0, 200}});
  manager_.stop_threads();
  EXPECT_EQ(source_.loads, 2);
}

TEST_F(ReadingAhead, FollowsRowsThatAreCountedFromTheBottom) {
  const std::vector<std::int64_t> layers = {0};
  for (std::int64_t row = 0; row < 3; ++row) {
    const Selection line{layers, {row, 1}, {0, 10}, /*upside_down=*/true};
    check_read(line, [&](const Target& target) { handle_.reader.read(line, target); }, 200);
  }
  EXPECT_TRUE(arrives(0, 18, 0));
}

TEST_F(ReadingAhead, GoesOnAfterThePoolHasDroppedItsTasks) {
  const std::vector<std::int64_t> layers = {0};
  for (std::int64_t round = 0; round < 10; ++round) {
    handle_.reader.advise({layers, {0, 200}, {0, 200}});
    manager_.dispose();
  }
  handle_.reader.advise({layers, {190, 10}, {190, 10}});
  EXPECT_TRUE(arrives(0, 19, 19));
}

TEST_F(ReadingAhead, KeepsCompanyWithMissesIfTheProviderNeedsAttendance) {
  source_.unattended = false;
  std::atomic<bool> reading = false;
  source_.before_load = [&](std::int64_t /*index*/) { EXPECT_TRUE(reading); };
  const std::vector<std::int64_t> layers = {0};
  handle_.reader.advise({layers, {0, 10}, {0, 50}});
  reading = true;
  handle_.read({0}, {0, 10}, {0, 10});
  reading = false;
  manager_.stop_threads();
  EXPECT_EQ(source_.loads, 5);
}

TEST_F(ReadingAhead, RandomAccessStartsNone) {
  for (const std::int64_t place : {150, 20, 90, 40, 180}) handle_.read({place % 16}, {place, 10}, {190 - place, 10});
  manager_.stop_threads();
  EXPECT_EQ(source_.loads, 5);
}

TEST_F(ReadingAhead, ReportsNoErrorForAChunkThatNobodyAskedFor) {
  source_.before_load = [](std::int64_t index) {
    if (index == 20) throw std::runtime_error("damaged");
  };
  for (std::int64_t row = 0; row < 10; ++row) handle_.read({0}, {row, 1}, {0, 20});
  EXPECT_TRUE(arrives(0, 1, 1));
  EXPECT_THROW(handle_.read({0}, {10, 1}, {0, 20}), std::runtime_error);
}

TEST_F(ReadingAhead, StopsAtClose) {
  std::atomic<bool> closed = false;
  FakeSource source({2000, 200}, {10, 10});
  source.threads = 2;
  source.before_load = [&](std::int64_t /*index*/) { EXPECT_FALSE(closed); };
  const std::vector<std::int64_t> layers = {0};
  FakeHandle(manager_, "other", source).reader.advise({layers, {0, 2000}, {0, 200}});
  closed = true;
  const std::int64_t loads = source.loads;
  manager_.stop_threads();
  EXPECT_EQ(source.loads, loads);
}

}  // namespace
}  // namespace rcache
