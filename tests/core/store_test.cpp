#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "fake_source.h"
#include "rcache/store_folder.h"

namespace rcache {
namespace {

class Store : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  // Reads 64 chunks of 16 KiB through a new manager, on four threads.
  CacheStatistics read_all(FakeSource& source, Scope scope, std::int64_t limit = 4 * kMiB) const {
    CacheManager manager;
    manager.set_threads(source.threads = 4);
    const auto store = std::make_shared<ChunkStore>(folder, limit);
    const auto product = manager.register_product("file", "1", scope);
    VariableReader reader(product->variable(source, "v"), source);
    const std::vector<std::int64_t> layers = {0};
    const Selection all{layers, AxisSelection(0, 512), AxisSelection(0, 512)};
    check_read(all, [&](const Target& target) { reader.read(all, target, {.store = store}); });
    EXPECT_EQ(store->take_warning(), "");
    return manager.statistics();
  }

  std::string folder = std::filesystem::temp_directory_path() / "rcache-XXXXXX";
};

TEST_F(Store, ServesAnotherManagerTheSameVersionOnly) {
  FakeSource source({512, 512}, {64, 64});
  EXPECT_EQ(read_all(source, Scope::kMachine).loads, 64);
  const CacheStatistics again = read_all(source, Scope::kMachine);
  EXPECT_EQ(std::pair(again.loads, again.store_hits), (std::pair<std::int64_t, std::int64_t>(0, 64)));
  source.version = 1;
  EXPECT_EQ(read_all(source, Scope::kMachine).loads, 64);
  FakeSource other_chunks({512, 512}, {32, 128});
  EXPECT_EQ(read_all(other_chunks, Scope::kMachine).loads, 64);
}

TEST_F(Store, AnEntryThatIsCutUnderItsReadersIsAMiss) {
  FakeSource source({512, 512}, {128, 128});
  CacheManager manager;
  manager.set_threads(source.threads = 4);
  const auto store = std::make_shared<ChunkStore>(folder, 4 * kMiB);
  const auto product = manager.register_product("file", "1", Scope::kMachine);
  VariableReader reader(product->variable(source, "v"), source);
  const std::vector<std::int64_t> layers = {0};
  const Selection all{layers, AxisSelection(0, 512), AxisSelection(0, 512)};
  const auto read = [&] { check_read(all, [&](const Target& target) { reader.read(all, target, {.store = store}); }); };
  const auto cut_all = [&](std::uintmax_t size) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder + "/rcache/entries"))
      std::filesystem::resize_file(entry, size, ignored);
  };
  read();
  ASSERT_TRUE(MappedFile::any());
  cut_all(100);
  read();
  EXPECT_EQ(manager.statistics().loads, 32);

  const std::jthread vandal([&](const std::stop_token& stop) {
    for (std::uintmax_t size = 0; !stop.stop_requested(); size = (size + 9001) % (64 * kKiB)) cut_all(size);
  });
  for (int round = 0; round < 50; ++round) {
    manager.clear();
    read();
    read();
  }
}

TEST_F(Store, LeavesTheProgramsHandlerOfBusErrorsInPlace) {
  FakeSource source({512, 512}, {64, 64});
  const sighandler_t own = [](int /*signal*/) {};
  const sighandler_t before = std::signal(SIGBUS, own);
  EXPECT_EQ(read_all(source, Scope::kMachine).loads, 64);
  EXPECT_EQ(std::signal(SIGBUS, before), own);
}

TEST_F(Store, GivesARecordBackUnlessItIsDamagedOrTooLong) {
  ChunkStore store(folder, kMiB);
  const ChunkStore::Key key = store.key_for("record");
  EXPECT_EQ(store.get(key, 100), std::nullopt);
  store.put(key, "first");
  store.put(key, "second");
  EXPECT_EQ(store.get(key, 100), "second");
  EXPECT_EQ(store.get(key, 5), std::nullopt);
  std::filesystem::resize_file(folder + "/rcache/entries/" + key.text(), 20);
  EXPECT_EQ(store.get(key, 100), std::nullopt);
}

TEST_F(Store, TakesNothingThatOnlyOneProcessCanIdentify) {
  FakeSource source({512, 512}, {64, 64});
  read_all(source, Scope::kProcess);
  source.version = CacheDataProvider::kLocalVersion;
  read_all(source, Scope::kMachine);
  EXPECT_EQ(StoreFolder(folder).usage().entries, 0);
}

TEST_F(Store, TakesNothingWhoseSourceChangedDuringTheLoad) {
  FakeSource source({512, 512}, {512, 512});
  source.before_load = [&](std::int64_t /*index*/) { ++source.version; };
  EXPECT_THROW(read_all(source, Scope::kMachine), std::runtime_error);
  EXPECT_EQ(StoreFolder(folder).usage().entries, 0);
}

TEST_F(Store, StaysWithinItsLimitEvenIfTheCountIsLost) {
  FakeSource source({512, 512}, {64, 64});
  for (; source.version < 3; ++source.version) {
    read_all(source, Scope::kMachine, 500 * kKiB);
    EXPECT_GT(StoreFolder(folder).usage().bytes, 300 * kKiB);
    EXPECT_LE(StoreFolder(folder).usage().bytes, 500 * kKiB);
    std::filesystem::resize_file(folder + "/rcache/lock", 3);
  }
  EXPECT_EQ(StoreFolder(folder).trim(0).entries, 0);
}

}  // namespace
}  // namespace rcache
