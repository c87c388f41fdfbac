#include "fake_source.h"

namespace rcache {
namespace {

ChunkGrid grid_of(Extents shape, Extents chunk_shape) {
  return ChunkGrid({"", ElementType::kUInt32, std::move(shape), std::move(chunk_shape)});
}

TEST(Admission, KeepsAllButUncompressedDataOnADisk) {
  EXPECT_TRUE(Admission::keeps(/*compressed=*/true, /*slow_to_reach=*/false));
  EXPECT_TRUE(Admission::keeps(false, true));
  EXPECT_FALSE(Admission::keeps(false, false));
}

TEST(Admission, ReadsPastTheCacheOnlyWhatIsLargeAndUsesMostOfItsChunks) {
  const ChunkGrid grid = grid_of({4096, 4096}, {256, 256});
  const std::vector<std::int64_t> layer = {0};
  EXPECT_TRUE(Admission::reads_uncached(grid));
  EXPECT_FALSE(Admission::reads_uncached(grid_of({256, 512}, {256, 256})));
  EXPECT_TRUE(Admission::reads_uncached(grid, {layer, {0, 512}, {0, 512}}));
  EXPECT_FALSE(Admission::reads_uncached(grid, {layer, {0, 256}, {0, 512}}));
  EXPECT_FALSE(Admission::reads_uncached(grid, {layer, {0, 100}, {0, 4096}}));
}

TEST(Admission, StoresNeitherSmallLocalChunksNorPartsOfHugeOnes) {
  const MemoryBudget budget{.limit = 16 * kMiB};
  EXPECT_TRUE(Admission::stores(grid_of({64, 64}, {64, 64}), /*remote=*/false, /*kept_whole=*/true, budget));
  EXPECT_FALSE(Admission::stores(grid_of({64, 64}, {63, 64}), false, true, budget));
  EXPECT_TRUE(Admission::stores(grid_of({64, 64}, {1, 64}), true, true, budget));
  EXPECT_TRUE(Admission::stores(grid_of({4096, 4096}, {2048, 2048}), false, false, budget));
  EXPECT_FALSE(Admission::stores(grid_of({4096, 4096}, {4096, 2048}), false, false, budget));
}

TEST(Admission, CutsLayersBeforeRowsUnlessTheReaderWantsThemFirst) {
  const Box whole{{0, 8}, {0, 100}, {0, 100}};
  const Box needed{{5, 1}, {60, 1}, {0, 100}};
  EXPECT_EQ(Admission::Parts{}.part_to_keep(whole, whole, needed), whole);
  EXPECT_EQ((Admission::Parts{0.25, 0.25}.part_to_keep(whole, whole, needed)), (Box{{4, 2}, {0, 100}, {0, 100}}));
  EXPECT_EQ((Admission::Parts{0.25, 0.25, true}.part_to_keep(whole, whole, needed)), (Box{{0, 8}, {50, 25}, {0, 100}}));
}

TEST(Admission, KeepsWholeChunksForAReaderThatJumpsJustOverTheBudget) {
  const Box whole{{0, 1}, {0, 100}, {0, 100}};
  const Box needed{{0, 1}, {60, 5}, {10, 5}};
  EXPECT_EQ((Admission::Parts{0.8, 0.8, false, true}.part_to_keep(whole, whole, needed)), whole);
  EXPECT_EQ((Admission::Parts{0.8, 0.8, false, false}.part_to_keep(whole, whole, needed).rows), (Range{0, 80}));
  EXPECT_EQ((Admission::Parts{0.2, 0.2, false, true}.part_to_keep(whole, whole, needed).rows), (Range{60, 20}));
}

TEST(Admission, TakesLargeNewFilesUntilTheyProveToGainNothing) {
  const Stake& stake = Admission::kCheapBlocks;
  EXPECT_FALSE(Admission::takes(stake, kMiB, 0, 0));
  EXPECT_TRUE(Admission::takes(stake, 10 * kMiB, 3, 10 * kMiB));
  EXPECT_FALSE(Admission::takes(stake, 10 * kMiB, 4, 10 * kMiB));
  EXPECT_TRUE(Admission::takes(stake, 30 * kMiB, 4, 10 * kMiB));
  EXPECT_TRUE(Admission::takes(stake, 10 * kMiB, 64, 10 * kMiB));
  EXPECT_TRUE(Admission::takes_cube(Admission::kCube, kMiB, 15));
  EXPECT_FALSE(Admission::takes_cube(Admission::kCube, kMiB, 17));
  EXPECT_FALSE(Admission::takes_cube(Admission::kCube, kKiB, 0));
  EXPECT_FALSE(Admission::takes(Admission::kNothingToGain, 1000 * kMiB, 0, 0));
}

// How many of the windows are left to the source before the first that is not.
int left_of(const Stake& stake, Extents block, const std::function<Box(int)>& window) {
  const VariableDescriptor blocks{"", ElementType::kUInt32, {20, 1000, 1000}, std::move(block)};
  Admission admission;
  int left = 0;
  while (left < 100 && admission.stays_aside(stake, blocks, window(left))) ++left;
  return left;
}

TEST(Admission, StaysAsideUntilThereIsSomethingToGain) {
  EXPECT_EQ(left_of(Admission::kCheapBlocks, {1, 256, 256}, [](int step) { return Box{{step, 1}, {9, 1}, {9, 1}}; }),
            3);
  EXPECT_EQ(left_of(Admission::kCostlyBlocks, {1, 256, 256}, [](int) { return Box{{0, 1}, {9, 1}, {9, 1}}; }), 0);
  EXPECT_EQ(left_of(Admission::kCostlyBlocks, {1, 256, 256}, [](int) { return Box{{0, 1}, {9, 1}, {9, 300}}; }), 1);
  EXPECT_EQ(left_of(Admission::kLayers, {1, 1, 1000}, [](int step) { return Box{{step, 1}, {9, 1}, {9, 1}}; }), 7);
  EXPECT_EQ(
      left_of(Admission::kStream, {1, 1, 1000}, [](int step) { return Box{{0, 3}, {step % 50 * 10L, 10}, {0, 9}}; }),
      50);
}

TEST(Admission, PassesAWindowThroughOnce) {
  const std::vector<std::int64_t> layer = {0};
  Admission admission;
  EXPECT_TRUE(admission.passes_through({layer, {0, 100}, {0, 100}}));
  EXPECT_TRUE(admission.passes_through({layer, {100, 100}, {0, 100}}));
  EXPECT_FALSE(admission.passes_through({layer, {50, 100}, {0, 100}}));
}

TEST(Admission, LeavesScatteredRowsToTheSourceUntilTheyAddUp) {
  CacheManager manager;
  FakeSource source({4000, 4000}, {16, 4000});
  const FakeHandle handle(manager, "file", source);
  const VariableDescriptor strips{"", ElementType::kUInt32, {1, 4000, 4000}, {1, 1, 4000}};
  const std::vector<std::int64_t> layer = {0};
  Admission admission;
  EXPECT_FALSE(admission.leaves_to_source(handle.variable(), strips, {layer, {496, 16}, {0, 10}}));
  std::int64_t left = 0;
  while (left < 9999 && admission.leaves_to_source(handle.variable(), strips, {layer, {left * 617 % 4000, 1}, {0, 1}}))
    ++left;
  EXPECT_EQ(left, 4000);
}

}  // namespace
}  // namespace rcache
