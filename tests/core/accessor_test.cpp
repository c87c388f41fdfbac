#include "fake_source.h"

namespace rcache {
namespace {

class Accessors : public testing::Test {
 protected:
  void use(std::int64_t chunk, std::string_view accessor) { handle_.read({0}, {chunk * 64 + 1, 1}, {0, 1}, accessor); }

  std::vector<std::int64_t> resident() {
    std::vector<std::int64_t> chunks;
    for (std::int64_t chunk = 0; chunk < 10; ++chunk) {
      if (handle_.variable().has(chunk)) chunks.push_back(chunk);
    }
    EXPECT_EQ(manager_.statistics().bytes_cached, std::ssize(chunks) * 16 * kKiB);
    return chunks;
  }

  using Chunks = std::vector<std::int64_t>;
  CacheManager manager_;
  FakeSource source_{{640, 64}, {64, 64}};
  FakeHandle handle_{manager_, "file", source_};
};

TEST_F(Accessors, AdvancingReleasesWhatTheLastBatchDidNotUse) {
  use(0, "window");
  use(1, "window");
  manager_.advance_accessor("window");
  EXPECT_EQ(resident(), (Chunks{0, 1}));
  use(1, "window");
  use(2, "window");
  manager_.advance_accessor("window");
  EXPECT_EQ(resident(), (Chunks{1, 2}));
  manager_.advance_accessor("window");
  EXPECT_EQ(resident(), Chunks{});
  EXPECT_EQ(source_.loads, 3);
}

TEST_F(Accessors, ALongRunOfHitsIsCountedAndStillMarksItsChunks) {
  for (int batch = 0; batch < 3; ++batch) {
    for (int read = 0; read < 500; ++read) use(read % 2 + batch, "run");
    manager_.advance_accessor("run");
    EXPECT_EQ(resident(), (Chunks{batch, batch + 1}));
  }
  EXPECT_EQ(manager_.statistics().hits, 1500 - 4);
}

TEST_F(Accessors, AChunkStaysWhileAnyAccessorHoldsIt) {
  use(0, "a");
  use(1, "a");
  use(1, "b");
  use(2, "b");
  use(2, kDefaultAccessor);
  manager_.clear_accessor("a");
  EXPECT_EQ(resident(), (Chunks{1, 2}));
  manager_.clear_accessor("b");
  manager_.clear_accessor("unknown");
  EXPECT_EQ(resident(), Chunks{2});
  manager_.advance_accessor();
  manager_.advance_accessor();
  EXPECT_EQ(resident(), Chunks{});
}

TEST_F(Accessors, HeldChunksGoLastButTheyGo) {
  set_budget(manager_, kKiB * 3 * 18);
  use(0, "held");
  for (const std::int64_t chunk : {1, 2, 3}) use(chunk, kDefaultAccessor);
  EXPECT_EQ(resident(), (Chunks{0, 2, 3}));
  for (const std::int64_t chunk : {4, 5, 6}) use(chunk, "held");
  EXPECT_EQ(resident(), (Chunks{4, 5, 6}));
  manager_.clear_accessor("held");
  EXPECT_EQ(resident(), Chunks{});
}

TEST_F(Accessors, PutGetHasAndClear) {
  VariableCache& variable = handle_.variable();
  const std::vector<std::byte> elements(16 * kKiB, std::byte{7});
  EXPECT_EQ(variable.get(3), nullptr);
  EXPECT_THROW(variable.put(3, std::span(elements).first(5)), std::invalid_argument);
  variable.put(3, elements, "writer");
  const ChunkRef chunk = variable.get(3, "reader");
  manager_.clear_accessor("writer");
  EXPECT_TRUE(variable.has(3));
  manager_.clear();
  EXPECT_FALSE(variable.has(3));
  EXPECT_TRUE(std::ranges::equal(chunk->elements.span(), elements));
}

}  // namespace
}  // namespace rcache
