#include <algorithm>
#include <random>
#include <stdexcept>

#include "fake_source.h"

namespace rcache {
namespace {

TEST(Reading, RandomSelectionsOfRandomGridsMatchAndAreAccountedFor) {
  std::mt19937_64 random(1);
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int round = 0; round < 300; ++round) {
    Extents shape;
    Extents chunk;
    for (std::int64_t axes = between(2, 4); axes > 0; --axes) {
      shape.push_back(between(1, axes > 2 ? 6 : 70));
      chunk.push_back(between(1, shape.back() + 2));
    }
    FakeSource source(shape, chunk);
    source.threads = 3;
    CacheManager manager;
    manager.set_threads(static_cast<int>(between(1, 3)));
    const std::int64_t budget = round % 2 == 0 ? 64 * kMiB : between(0, 60 * kKiB);
    set_budget(manager, budget);
    const auto product = manager.register_product("file", "1");
    VariableCache& variable = product->variable(source, "v");
    const auto picks = [&](std::int64_t size) {
      std::vector<std::int64_t> list(static_cast<std::size_t>(between(1, 9)));
      for (std::int64_t& pick : list) pick = between(0, size - 1);
      return list;
    };
    const auto axis = [&](std::vector<std::int64_t>& list) {
      std::ranges::sort(list);
      return between(0, 1) == 0 ? AxisSelection(list) : AxisSelection(Range::between(list.front(), list.back() + 1));
    };

    for (int read = 0; read < 12; ++read) {
      const auto layers = picks(variable.grid().layer_count());
      auto rows = picks(variable.grid().rows().size);
      auto columns = picks(variable.grid().columns().size);
      const Selection selection{layers, axis(rows), axis(columns), between(0, 1) == 0};
      check_read(
          selection, [&](const Target& target) { read_cached(variable, source, selection, target); },
          variable.grid().rows().size);
      ASSERT_EQ(manager.statistics().bytes_cached, resident_bytes(variable));
      ASSERT_LE(resident_bytes(variable), budget);
    }
    if (round % 2 == 0) {
      for (const auto& [index, loads] : source.loads_by_chunk()) ASSERT_EQ(loads, 1);
    }
  }
}

TEST(Reading, ProductReadsBlocksOf2DAnd3DVariables) {
  CacheManager manager;
  const auto product = manager.register_product("file", "1");
  FakeSource flat({9, 9}, {4, 4});
  FakeSource cube({5, 9, 9}, {2, 4, 4});
  std::vector<std::uint32_t> values(4);
  const auto target = std::as_writable_bytes(std::span(values));

  product->read(flat, "flat", {3, 7}, {2, 2}, target);
  EXPECT_EQ(values, (std::vector{FakeSource::value_at(0, 3, 7), FakeSource::value_at(0, 3, 8),
                                 FakeSource::value_at(0, 4, 7), FakeSource::value_at(0, 4, 8)}));
  product->read(cube, "cube", {1, 8, 8}, {4, 1, 1}, target);
  EXPECT_EQ(values[3], FakeSource::value_at(4, 8, 8));
  EXPECT_EQ(cube.loads, 3);

  EXPECT_THROW(product->read(flat, "flat", {8, 8}, {2, 1}, target), std::out_of_range);
  EXPECT_THROW(product->read(flat, "flat", {0, 0}, {3, 3}, target), std::invalid_argument);
}

TEST(Reading, StridesMayInterleaveAndRunBackwards) {
  CacheManager manager;
  FakeSource source({2, 4, 6}, {2, 3, 4});
  const FakeHandle handle(manager, "file", source);
  std::vector<std::uint32_t> values(48);
  const std::vector<std::int64_t> layers = {1, 0};
  read_cached(handle.variable(), source, {layers, {0, 4}, {0, 6}},
              {reinterpret_cast<std::byte*>(&values[36]), 4, -48, 8});
  EXPECT_EQ(values[36], FakeSource::value_at(1, 0, 0));
  EXPECT_EQ(values[11], FakeSource::value_at(0, 3, 5));
}

TEST(Reading, ASubsampleLoadsOnlyItsChunksOfABillion) {
  CacheManager manager;
  FakeSource source({400'000, 400'000}, {10, 10});
  const FakeHandle handle(manager, "file", source);
  const std::vector<std::int64_t> layers = {0};
  const std::vector<std::int64_t> picks = {0, 5, 200'000, 399'999};
  const Selection selection{layers, AxisSelection(picks), AxisSelection(picks)};
  check_read(selection, [&](const Target& target) { read_cached(handle.variable(), source, selection, target); });
  EXPECT_EQ(source.loads, 9);
  EXPECT_LT(manager.statistics().bytes_charged, 16 * kKiB);
}

TEST(Reading, ChunksOutliveTheirHandleAndAHitAllocatesNothing) {
  CacheManager manager;
  FakeSource first({8, 8}, {4, 4});
  FakeHandle(manager, "file", first).read({0}, {0, 8}, {0, 8});
  const CacheStatistics before = manager.statistics();
  FakeSource second({8, 8}, {4, 4});
  FakeHandle(manager, "file", second).read({0}, {0, 8}, {0, 8});
  EXPECT_EQ(second.loads, 0);
  EXPECT_EQ(manager.statistics().hits, 4);
  EXPECT_EQ(manager.statistics().bytes_charged, before.bytes_charged);
}

TEST(Reading, AChunkOfAnotherVersionIsAMiss) {
  CacheManager manager;
  FakeSource source({4, 4}, {4, 4});
  FakeHandle handle(manager, "file", source);
  handle.read({0}, {0, 4}, {0, 4});
  source.version = 2;
  handle.read({0}, {0, 4}, {0, 4});
  EXPECT_EQ(source.loads, 2);
  EXPECT_EQ(manager.statistics().bytes_cached, 64);
}

TEST(Reading, AFailureIsNotCached) {
  CacheManager manager;
  FakeSource source({4, 4}, {4, 4});
  FakeHandle handle(manager, "file", source);
  const std::int64_t charged = manager.statistics().bytes_charged;
  source.before_load = [](std::int64_t /*index*/) { throw std::runtime_error("bad sector"); };
  EXPECT_THROW(handle.read({0}, {0, 1}, {0, 1}), std::runtime_error);
  EXPECT_EQ(manager.statistics().bytes_charged, charged);
  source.before_load = nullptr;
  handle.read({0}, {0, 1}, {0, 1});
  EXPECT_EQ(manager.statistics().loads, 1);
}

TEST(Reading, AbsurdDescriptorsAreRefused) {
  const auto grid = [](Extents shape, Extents chunk) {
    return ChunkGrid({"v", ElementType::kUInt8, std::move(shape), std::move(chunk)});
  };
  EXPECT_THROW(grid({4}, {4}), std::invalid_argument);
  EXPECT_THROW(grid({4, 4}, {0, 4}), std::invalid_argument);
  EXPECT_THROW(grid({1LL << 40, 1LL << 40}, {1, 1}), std::invalid_argument);
  EXPECT_THROW(grid({1LL << 40, 1LL << 40}, {1LL << 40, 1LL << 40}), std::invalid_argument);
}

}  // namespace
}  // namespace rcache
