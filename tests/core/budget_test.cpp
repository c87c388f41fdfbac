#include "fake_source.h"

namespace rcache {
namespace {

// Chunks of 64 x 64 values, with a little room for their bookkeeping.
constexpr std::int64_t kChunk = 17 * kKiB;

void sweep_rows(FakeHandle& handle, std::int64_t layer, std::int64_t height) {
  const ChunkGrid& grid = handle.variable().grid();
  for (std::int64_t top = 0; top < grid.rows().size; top += height) {
    handle.read({layer}, Range{top, height}.overlap({0, grid.rows().size}), {0, grid.columns().size});
  }
}

// A few values of each chunk in a column of them, in no order that looks like a sweep.
void poke(FakeHandle& handle, std::int64_t chunks) {
  for (std::int64_t chunk = 0; chunk < chunks; ++chunk) handle.read({0}, {chunk * 64 + 3, 2}, {5, 2});
}

TEST(Budget, TheLeastRecentlyUsedProductGoesFirstOldestChunksFirst) {
  CacheManager manager;
  set_budget(manager, 9 * kChunk);
  FakeSource source({256, 64}, {64, 64});
  FakeHandle first(manager, "first", source);
  FakeHandle second(manager, "second", source);
  FakeHandle third(manager, "third", source);
  poke(first, 4);
  poke(second, 4);
  poke(first, 4);
  poke(third, 3);
  EXPECT_EQ(resident_bytes(first.variable()), kKiB * 4 * 16);
  EXPECT_FALSE(second.variable().has(1));
  EXPECT_TRUE(second.variable().has(3));
}

TEST(Budget, EvictionStartsPastTheThresholdAndEndsAtTheLimit) {
  CacheManager manager;
  manager.set_memory_limit(4 * kChunk + 2 * kKiB);
  manager.set_dispose_threshold(3 * kChunk);
  FakeSource source({640, 64}, {64, 64});
  FakeHandle handle(manager, "file", source);
  poke(handle, 7);
  EXPECT_EQ(manager.statistics().evictions, 0);
  poke(handle, 8);
  EXPECT_EQ(manager.statistics().bytes_cached, kKiB * 4 * 16);
}

TEST(Budget, LoweringTheLimitAndRemovingAProductFreeAtOnceAndOnlyOnce) {
  CacheManager manager;
  FakeSource source({640, 64}, {64, 64});
  FakeHandle kept(manager, "kept", source);
  FakeHandle removed(manager, "folder/removed", source);
  poke(kept, 10);
  poke(removed, 10);
  manager.invalidate("fold");
  EXPECT_EQ(manager.statistics().bytes_cached, kKiB * 20 * 16);
  manager.invalidate("folder");
  manager.remove_product(*removed.product);
  poke(removed, 2);
  EXPECT_EQ(manager.statistics().bytes_cached, kKiB * 10 * 16);
  set_budget(manager, 3 * kChunk + 2 * kKiB);
  EXPECT_EQ(manager.statistics().bytes_cached, kKiB * 3 * 16);
  manager.dispose();
  EXPECT_EQ(manager.statistics().bytes_cached, 0);
}

TEST(Budget, GivesWayToANeighbourDownToATenth) {
  static std::atomic<std::int64_t> neighbour_bytes;
  neighbour_bytes = 0;
  CacheManager manager;
  manager.set_memory_limit(20 * kMiB, [] { return neighbour_bytes.load(); });
  FakeSource source({20, 512, 512}, {1, 512, 512});
  FakeHandle handle(manager, "file", source);
  for (std::int64_t layer = 0; layer < 16; ++layer) handle.read({layer}, {0, 1}, {0, 1});
  EXPECT_EQ(manager.statistics().bytes_cached, 16 * kMiB);
  neighbour_bytes = 500 * kMiB;
  handle.read({16}, {0, 1}, {0, 1});
  EXPECT_EQ(manager.statistics().bytes_cached, 9 * kMiB);
}

TEST(Budget, ClosedHandlesGiveUpWhatTheSystemLacks) {
  static std::atomic<std::int64_t> shortage;
  shortage = 0;
  CacheManager manager;
  manager.set_memory_limit(100 * kMiB, [] { return std::int64_t{0}; });
  manager.set_shortage_gauge([] { return shortage.exchange(0); });
  FakeSource source({32, 512, 512}, {1, 512, 512});
  const auto read_all = [&](const std::string& name, std::int64_t first = 0) {
    auto handle = std::make_unique<FakeHandle>(manager, name, source);
    for (std::int64_t layer = first; layer < first + 16; ++layer) handle->read({layer}, {0, 1}, {0, 1});
    return handle;
  };
  const auto open = read_all("open");
  read_all("closed");
  shortage = 5 * kMiB;
  const auto second = read_all("second");
  EXPECT_EQ(manager.statistics().bytes_cached, (48 - 5) * kMiB);
  shortage = 500 * kMiB;
  const auto again = read_all("closed", 16);
  EXPECT_EQ(manager.statistics().bytes_cached, 48 * kMiB);
  EXPECT_EQ(resident_bytes(open->variable()), 16 * kMiB);
}

TEST(Budget, ManyTinyProductsStayWithinIt) {
  CacheManager manager;
  set_budget(manager, kMiB);
  FakeSource source({2, 2}, {2, 2});
  for (int file = 0; file < 20'000; ++file) {
    FakeHandle handle(manager, std::to_string(file), source);
    if (file % 2 == 0) handle.read({0}, {0, 1}, {0, 1});
  }
  EXPECT_LE(manager.statistics().bytes_charged, kMiB + 4 * kKiB);
  EXPECT_LT(manager.statistics().products, 700);
  manager.clear();
  EXPECT_EQ(manager.statistics().bytes_charged, 0);
}

TEST(Budget, MapsOfADeepCubeCostDecodesInProportionToItsSize) {
  for (const std::int64_t rows_per_read : {256, 1}) {
    CacheManager manager;
    FakeSource source({48, 256, 256}, {48, 64, 64});
    set_budget(manager, kKiB * 48 * 256 / 3);
    FakeHandle handle(manager, "file", source);
    for (std::int64_t layer = 0; layer < 48; ++layer) sweep_rows(handle, layer, rows_per_read);
    EXPECT_LE(source.loads, 5 * 16) << rows_per_read;
  }
}

TEST(Budget, OneChunkLargerThanItIsKeptInParts) {
  CacheManager manager;
  FakeSource source({40, 128, 128}, {40, 128, 128});
  set_budget(manager, kKiB * 40 * 64 / 3);
  FakeHandle handle(manager, "file", source);
  for (std::int64_t layer = 39; layer >= 0; --layer) sweep_rows(handle, layer, 128);
  EXPECT_LE(source.loads, 4);
}

TEST(Budget, RowsOfAllBandsKeepTheNextRows) {
  CacheManager manager;
  FakeSource source({40, 64, 512}, {40, 64, 64});
  set_budget(manager, kKiB * 40 * 128 / 3);
  FakeHandle handle(manager, "file", source);
  for (std::int64_t row = 0; row < 64; ++row) {
    for (std::int64_t layer = 0; layer < 40; ++layer) handle.read({layer}, {row, 1}, {0, 512});
  }
  EXPECT_LE(source.loads, 9 * 8);
}

TEST(Budget, TilesOfVeryWideStripsKeepTheNextColumns) {
  CacheManager manager;
  FakeSource source({32, 32'768}, {1, 32'768});
  set_budget(manager, kKiB * 32 * 128 / 3);
  FakeHandle handle(manager, "file", source);
  for (std::int64_t left = 0; left < 32'768; left += 256) handle.read({0}, {0, 32}, {left, 256});
  EXPECT_LE(source.loads, 4 * 32);
}

TEST(Budget, ALoopKeepsAStableShareOfItself) {
  const std::vector<std::function<void(FakeHandle&)>> passes = {[](FakeHandle& handle) { sweep_rows(handle, 0, 24); },
                                                                [](FakeHandle& handle) { sweep_rows(handle, 0, 9600); },
                                                                [](FakeHandle& handle) { poke(handle, 150); }};
  for (const auto& pass : passes) {
    CacheManager manager;
    set_budget(manager, 100 * kChunk);
    FakeSource source({9600, 64}, {64, 64});
    FakeHandle handle(manager, "file", source);
    for (int round = 0; round < 10; ++round) pass(handle);
    constexpr std::int64_t kOptimum = 150 + 9 * 50;
    EXPECT_LE(source.loads, kOptimum * 5 / 4);
  }
}

TEST(Budget, AScanSparesPopularChunksButAnIdleProductGivesWay) {
  CacheManager manager;
  set_budget(manager, 100 * kChunk);
  FakeSource tiles({3200, 64}, {64, 64});
  FakeSource large({64'000, 64}, {64, 64});
  FakeSource active({5760, 64}, {64, 64});
  FakeHandle popular(manager, "tiles", tiles);
  FakeHandle scan(manager, "large", large);
  FakeHandle loop(manager, "active", active);
  poke(popular, 50);
  sweep_rows(scan, 0, 16);
  poke(popular, 50);
  EXPECT_EQ(tiles.loads, 50);

  for (int round = 0; round < 3; ++round) sweep_rows(loop, 0, 16);
  const std::int64_t settled = active.loads;
  sweep_rows(loop, 0, 16);
  EXPECT_EQ(active.loads, settled);
}

}  // namespace
}  // namespace rcache
