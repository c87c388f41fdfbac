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

TEST(Admission, LeavesScatteredRowsToTheSourceUntilTheyAddUp) {
  CacheManager manager;
  FakeSource source({4000, 4000}, {16, 4000});
  const FakeHandle handle(manager, "file", source);
  const std::vector<std::int64_t> layer = {0};
  Admission admission;
  EXPECT_FALSE(admission.leaves_to_source(handle.variable(), 1, {layer, {500, 16}, {0, 10}}));
  std::int64_t left = 0;
  while (left < 4000 && admission.leaves_to_source(handle.variable(), 1, {layer, {left * 617 % 4000, 1}, {0, 1}}))
    ++left;
  EXPECT_EQ(left, 1001);
}

}  // namespace
}  // namespace rcache
