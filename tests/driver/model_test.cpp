// Seeded random opens, reads, closes, rewrites, faults, forks and calls of the C API on eight threads, checked against
// what stock GDAL reads from each version of each file. MODEL_MINUTES turns the short run into a soak.

#include <gdal_utils.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>
#include <list>
#include <random>
#include <shared_mutex>
#include <thread>

#include "gdal_fixture.h"
#include "rcache.h"
#include "read_faults.h"

namespace rcache {
namespace {

namespace fs = std::filesystem;

constexpr int kThreads = 8;
constexpr int kStepsPerRound = 400;
constexpr int kVersions = 3;
constexpr int kSide = 600;
constexpr std::int64_t kLargestLimit = 3 << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr bool kForks = false;  // the sanitizer's allocator does not survive a fork among threads
#else
constexpr bool kForks = true;
#endif

using Pixels = std::vector<std::uint8_t>;

bool read_window(GDALDataset& dataset, int x, int y, int width, int height, Pixels& pixels) {
  pixels.resize(static_cast<std::size_t>(width) * static_cast<std::size_t>(height));
  return dataset.GetRasterBand(1)->RasterIO(GF_Read, x, y, width, height, pixels.data(), width, height, GDT_Byte, 0, 0,
                                            nullptr) == CE_None;
}

std::int64_t statistic(const char* name) {
  std::int64_t value = -1;
  rcache_get_statistic(name, &value);
  return value;
}

// A file that changes between a few versions.
struct File {
  File(const fs::path& folder, const std::string& name, const char* options) : path(folder / name) {
    for (int number = 0; number < kVersions; ++number) {
      fs::create_directories(version_path(number).parent_path());
      const std::string words = std::string(options) + " -outsize 600 600 -r cubic -b " + std::to_string(number + 1);
      CPLStringList list(CSLTokenizeString(words.c_str()));
      GDALTranslateOptions* const parsed = GDALTranslateOptionsNew(list.List(), nullptr);
      GDALClose(GDALTranslate(version_path(number).c_str(), open_stock(sample("scene.tif")).get(), parsed, nullptr));
      GDALTranslateOptionsFree(parsed);
      read_window(*open_stock(version_path(number)), 0, 0, kSide, kSide, expected.emplace_back());
    }
    fs::copy(version_path(0), path, fs::copy_options::recursive);
  }

  fs::path version_path(int number) const { return path.parent_path() / std::to_string(number) / path.filename(); }

  void rewrite(int number, bool in_place) {
    version = number;
    ++rewrites;
    // libhdf5 can crash on a file that is overwritten under it.
    if (fs::is_directory(path) || (in_place && path.extension() != ".nc")) {
      ++edits;
      fs::copy(version_path(number), path, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    } else {
      fs::copy(version_path(number), path.string() + ".new");
      fs::rename(path.string() + ".new", path);
    }
  }

  // The netCDF driver shows a new handle the version that another still has open.
  std::shared_ptr<int> pin_rewrites() {
    const std::scoped_lock lock(pin_mutex);
    std::shared_ptr<int> first = path.extension() == ".nc" ? pinned.lock() : nullptr;
    if (!first) pinned = first = std::make_shared<int>(rewrites);
    return first;
  }

  std::mutex pin_mutex;
  std::weak_ptr<int> pinned;
  fs::path path;
  std::vector<Pixels> expected;
  std::shared_mutex mutex;  // guards the file and all below
  int version = 0;
  int rewrites = 0;
  int edits = 0;  // in place, after which stock GDAL promises nothing for open handles
};

struct Handle {
  explicit Handle(File& opened)
      : file(&opened),
        version(file->version),
        rewrites(file->pin_rewrites()),
        edits(*rewrites == file->rewrites ? file->edits : -1),
        dataset(open_cached(file->path)) {}

  // False only for wrong pixels, or for an error where `may_fail` is not set.
  bool reads_right(int x, int y, int width, int height, bool may_fail) const {
    Pixels pixels;
    CPLErrorReset();
    const bool succeeded = read_window(*dataset, x, y, width, height, pixels);
    if (file->edits != edits || (may_fail && (!succeeded || CPLGetErrorCounter() > 0))) return true;
    const Pixels& all = file->expected[static_cast<std::size_t>(version)];
    for (std::int64_t row = 0; row < height; ++row) {
      if (!std::equal(pixels.begin() + row * width, pixels.begin() + (row + 1) * width,
                      all.begin() + (y + row) * kSide + x)) {
        return false;
      }
    }
    return succeeded;
  }

  File* file;
  int version;
  std::shared_ptr<int> rewrites;
  int edits;  // -1 if it may show any version
  GDALDatasetUniquePtr dataset;
};

// A fork while another thread holds one of GDAL's own locks hangs the child without the plugin too. Steps that run
// GDAL's code outside the cache share this; reads through the cache do not.
std::shared_mutex gdal_is_busy;

class Actor {
 public:
  Actor(std::deque<File>& files, std::uint32_t seed) : files_(files), random_(seed) {}

  void run() {
    read_faults::on_this_thread(false);
    const CPLErrorHandlerPusher quiet(CPLQuietErrorHandler);
    for (int step = 0; step < kStepsPerRound && !testing::Test::HasFailure(); ++step) {
      const int choice = below(100);
      if (handles_.empty() || choice < 20) {
        reopen();
      } else if (choice < 90) {
        read(choice < 26);
      } else if (choice < 92) {
        File& file = any_file();
        const std::scoped_lock lock(file.mutex);
        file.rewrite(below(kVersions), below(2) == 0);
      } else if (choice < 99) {
        call_api();
      } else if (kForks) {
        fork_and_read();
      }
    }
    const std::shared_lock busy(gdal_is_busy);
    handles_.clear();
  }

 private:
  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
  File& any_file() { return files_[random_() % files_.size()]; }
  std::string any_accessor() { return std::to_string(below(3)); }

  void reopen() {
    File& file = any_file();
    const std::shared_lock unchanged(file.mutex);
    const std::shared_lock busy(gdal_is_busy);
    if (handles_.size() > 2) handles_.pop_front();
    const Handle& handle = handles_.emplace_back(file);
    if (below(4) == 0) handle.dataset->GetRasterBand(1)->AdviseRead(0, 0, kSide, 200, kSide, 200, GDT_Byte, nullptr);
  }

  void read(bool with_faults) {
    const auto handle = std::next(handles_.begin(), below(static_cast<int>(handles_.size())));
    const std::shared_lock unchanged(handle->file->mutex);
    std::shared_lock busy(gdal_is_busy, std::defer_lock);
    // Any read of netCDF may fall back to the driver, and so take the locks of libnetcdf and libhdf5.
    const bool is_netcdf = handle->file->path.extension() == ".nc";
    if (with_faults || is_netcdf || *handle->rewrites != handle->file->rewrites) busy.lock();
    const int x = below(kSide);
    const int width = 1 + below(kSide - x);
    const int height = 1 + below(150);
    const int top = below(kSide - height);
    if (with_faults) {
      // JPEG decoders paper over missing bytes, so stock GDAL may then give anything. Later handles must not.
      File& file = *handle->file;
      // libnetcdf loses a descriptor when an open fails, so a source that is opened late is opened here.
      if (is_netcdf) handle->dataset->GetInternalHandle(nullptr);
      read_faults::on_this_thread(true);
      EXPECT_TRUE(handle->reads_right(x, top, width, height, true) || file.path.stem() == "jpeg") << file.path;
      read_faults::on_this_thread(false);
      handles_.erase(handle);
      EXPECT_TRUE(Handle(file).reads_right(x, top, width, height, false)) << file.path << " after a fault";
      return;
    }
    // A sweep, so that the plugin reads ahead.
    for (int y = top, reads = 1 + below(4); y + height <= kSide && reads-- > 0; y += height) {
      EXPECT_TRUE(handle->reads_right(x, y, width, height, false)) << handle->file->path << CPLGetLastErrorMsg();
    }
  }

  void call_api() {
    const std::shared_lock busy(gdal_is_busy);
    const std::array<std::function<int()>, 6> calls = {
        [&] { return rcache_advance_accessor(any_accessor().c_str()); },
        [&] { return rcache_clear_accessor(any_accessor().c_str()); },
        [&] { return rcache_clear(); },
        [&] { return rcache_invalidate(files_.back().path.c_str()); },  // which ends its use of the store
        [&] { return rcache_set_memory_limit(below(kLargestLimit)); },
        [&] { return rcache_set_dispose_threshold(below(100'000)); }};
    EXPECT_EQ(calls[random_() % calls.size()](), 0);
    CPLSetThreadLocalConfigOption("RCACHE_ACCESSOR", any_accessor().c_str());
  }

  void fork_and_read() {
    File& file = any_file();
    const std::shared_lock unchanged(file.mutex);
    std::unique_lock idle(gdal_is_busy);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(Handle(file).reads_right(0, 0, kSide, kSide, false) ? 0 : 1);
    }
    idle.unlock();
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << "in a child, reading " << file.path;
  }

  std::deque<File>& files_;
  std::mt19937 random_;
  std::list<Handle> handles_;
};

std::ptrdiff_t open_descriptors() { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); }

void play_round(std::deque<File>& files, std::uint32_t round) {
  read_faults::on_other_threads = true;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::uint32_t number = 0; number < kThreads; ++number) {
      threads.emplace_back([&files, seed = round * kThreads + number] { Actor(files, seed).run(); });
    }
  }
  read_faults::on_other_threads = false;
  EXPECT_LE(statistic("BYTES_CACHED"), statistic("MEMORY_LIMIT") + statistic("DISPOSE_THRESHOLD"));
  rcache_clear();
  EXPECT_EQ(statistic("BYTES_CACHED"), 0);
  rcache_set_memory_limit(kLargestLimit * 10);
  for (File& file : files) EXPECT_TRUE(Handle(file).reads_right(0, 0, kSide, kSide, false)) << file.path;
  EXPECT_EQ(statistic("BYTES_CACHED"), std::ssize(files) * kSide * kSide);
}

TEST(Model, RandomStepsOnManyThreadsReadWhatStockReads) {
  read_faults::on_this_thread(false);
  std::string folder = fs::temp_directory_path() / "rcache-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  CPLSetConfigOption("RCACHE_STORE", (folder + "/store").c_str());
  CPLSetConfigOption("RCACHE_STORE_LIMIT", "2MB");
  CPLSetConfigOption("RCACHE_THREADS", "4");
  std::deque<File> files;
  files.emplace_back(folder, "tiles.tif", "-co COMPRESS=DEFLATE -co PREDICTOR=2 -co TILED=YES");
  files.emplace_back(folder, "jpeg.tif", "-co COMPRESS=JPEG -co TILED=YES -co BLOCKXSIZE=128 -co BLOCKYSIZE=128");
  files.emplace_back(folder, "grid.nc", "-co FORMAT=NC4 -co COMPRESS=DEFLATE");
  files.emplace_back(folder, "array.zarr", "-of Zarr -co COMPRESS=ZLIB -co BLOCKSIZE=200,150");
  files.emplace_back(folder, "stream.jpg", "");

  const auto end =
      std::chrono::steady_clock::now() + std::chrono::minutes(std::stoi(CPLGetConfigOption("MODEL_MINUTES", "0")));
  play_round(files, 0);
  const std::ptrdiff_t descriptors = open_descriptors();
  for (std::uint32_t round = 1; !HasFailure() && (round < 2 || std::chrono::steady_clock::now() < end); ++round) {
    play_round(files, round);
    EXPECT_EQ(open_descriptors(), descriptors);
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    std::cout << "round " << round << ": " << statistic("CHUNK_LOADS") << " loads, " << statistic("STORE_HITS")
              << " store hits, " << read_faults::injected << " faults, " << pages * getpagesize() / 1024
              << " KiB resident\n"
              << std::flush;
  }
  EXPECT_GT(statistic("STORE_HITS"), 0);
  EXPECT_GT(read_faults::injected, 0);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace rcache
