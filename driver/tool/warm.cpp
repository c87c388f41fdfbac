#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>
#include <sstream>
#include <utility>

#include "json_text.h"
#include "options.h"
#include "rcache.h"
#include "rcache/admission.h"
#include "rcache/buffer.h"
#include "rcache/store_folder.h"
#include "rcache/worker_pool.h"
#include "tool.h"

namespace rcache {
namespace {

// A request this large has enough chunks for all threads.
constexpr std::int64_t kRequestBytes = std::int64_t{32} << 20;
// Rasters at a time, for formats that one thread decodes.
constexpr int kMostRasters = 8;

// One bar for all rasters.
class ProgressBar {
 public:
  ProgressBar(std::size_t rasters, bool shown) : done_(rasters), shown_(shown) {}

  void set(std::size_t raster, double fraction) {
    const std::lock_guard lock(mutex_);
    total_ += fraction - std::exchange(done_[raster], fraction);
    // It ends its line at 1, which only finish() may reach.
    if (shown_) GDALTermProgress(std::min(total_ / static_cast<double>(done_.size()), 0.99), nullptr, nullptr);
  }
  void finish() const {
    if (shown_) GDALTermProgress(1, nullptr, nullptr);
  }

 private:
  std::mutex mutex_;
  std::vector<double> done_;
  double total_ = 0;
  bool shown_;
};

std::set<int> band_numbers(const std::vector<std::string>& items, int count) {
  std::set<int> numbers;
  for (const std::string& item : items.empty() ? std::vector{"1-" + std::to_string(count)} : items) {
    std::istringstream words(item);
    int first = 0;
    words >> first >> std::ws;
    int last = first;
    if (words.peek() == '-' && !(words.ignore() >> last)) last = 0;
    if (first < 1 || last < first || last > count || !(words >> std::ws).eof()) {
      throw std::runtime_error("--bands " + item + " is not among its bands, 1 to " + std::to_string(count));
    }
    for (int number = first; number <= last; ++number) numbers.insert(number);
  }
  return numbers;
}

Range pixels_between(double from, double to, std::int64_t size) {
  const auto start = static_cast<std::int64_t>(from * static_cast<double>(size));
  return Range::between(start,
                        std::max(start + 1, static_cast<std::int64_t>(std::ceil(to * static_cast<double>(size)))));
}

// Reads a share of a band, in requests that end where its chunks do.
void read_share(GDALRasterBand& band, const ChunkGrid& grid, const Share& share,
                const std::function<void(double)>& report) {
  const Range rows = pixels_between(share.top, share.bottom, grid.rows().size);
  const Range columns = pixels_between(share.left, share.right, grid.columns().size);
  const std::int64_t chunks = std::max<std::int64_t>(kRequestBytes / grid.chunk_bytes(), kMostRasters);
  const std::int64_t across = std::min(chunks, grid.columns().chunks_of(columns).count);
  const GridAxis down{rows.end(), grid.chunk_box().rows.count * (chunks / across)};
  const GridAxis along{columns.end(), grid.chunk_box().columns.count * across};
  for (std::int64_t row = down.chunk_of(rows.start); row < down.chunks(); ++row) {
    for (std::int64_t column = along.chunk_of(columns.start); column < along.chunks(); ++column) {
      const Range y = down.span_of(row).overlap(rows);
      const Range x = along.span_of(column).overlap(columns);
      const Buffer pixels = Buffer::scratch(y.count * x.count * grid.element_size());
      const auto width = static_cast<int>(x.count);
      const auto height = static_cast<int>(y.count);
      if (band.RasterIO(GF_Read, static_cast<int>(x.start), static_cast<int>(y.start), width, height, pixels.data(),
                        width, height, band.GetRasterDataType(), 0, 0, nullptr) != CE_None) {
        throw std::runtime_error(CPLGetLastErrorMsg());
      }
    }
    report(static_cast<double>(down.span_of(row).end() - rows.start) / static_cast<double>(rows.count));
  }
}

// Empty if the band's chunks go into the store.
std::string obstacle_to_storing(GDALRasterBand& band, const std::optional<ChunkGrid>& grid, const std::string& name) {
  if (cache_item(band, "CACHED").empty()) return "the plugin does not wrap this format";
  if (!grid) return cache_item(band, "READ_REASON");
  if (cache_item(band, "SHARED") != "YES") return "nothing tells this version of it from others";
  const bool small = grid->chunk_bytes() < Admission::kSmallestStoredChunk && name.find("/vsi") == std::string::npos;
  return small ? "its chunks decode faster than they are stored" : "";
}

// Returns why it was skipped, if it was.
std::string warm_raster(const std::string& name, const WarmOptions& options,
                        const std::function<void(double)>& report) {
  const GDALDatasetUniquePtr raster = open_raster(name);
  if (raster->GetRasterCount() == 0) return "it has no bands";
  const std::set<int> numbers = band_numbers(options.bands, raster->GetRasterCount());
  const std::vector<Share> shares =
      options.box.empty() ? std::vector<Share>(1) : shares_within(*raster, options.box, options.crs);
  if (shares.empty()) return "it lies outside the box";
  GDALRasterBand& first = *raster->GetRasterBand(*numbers.begin());
  const std::optional<ChunkGrid> grid = chunks_of(first);
  if (std::string obstacle = obstacle_to_storing(first, grid, name); !obstacle.empty() || !grid) return obstacle;

  // A chunk is stored whole, so one band of those that share it is enough.
  std::vector<GDALRasterBand*> bands;
  std::set<std::int64_t> slabs;
  for (const int number : numbers) {
    const bool is_layer = grid->layer_count() == raster->GetRasterCount();
    if (!is_layer || slabs.insert(grid->place_of(number - 1).slab).second)
      bands.push_back(raster->GetRasterBand(number));
  }
  double done = 0;
  const auto steps = static_cast<double>(bands.size() * shares.size());
  for (GDALRasterBand* const band : bands) {
    for (const Share& share : shares) {
      for (int level = band->GetOverviewCount(); level >= 0; --level) {
        GDALRasterBand* const image = level == 0 ? band : band->GetOverview(level - 1);
        const std::optional<ChunkGrid> own = image == nullptr ? std::nullopt : chunks_of(*image);
        if (own)
          read_share(*image, *own, share, [&](double part) { report((done + (level == 0 ? part : 0)) / steps); });
      }
      ++done;
    }
  }
  return {};
}

GInt64 statistic(const char* name) {
  std::int64_t value = 0;
  rcache_get_statistic(name, &value);
  return value;
}

struct Job {
  std::string name;
  std::string skipped;
  std::string error;
};

// Runs `work`, and notes its exception or GDAL's first complaint about the store.
void attempt(Job& job, const std::function<void()>& work) {
  const auto note = [](CPLErr level, CPLErrorNum /*number*/, const char* text) {
    if (level == CE_Warning && STARTS_WITH(text, "RCACHE:"))
      static_cast<Job*>(CPLGetErrorHandlerUserData())->error = text;
  };
  const CPLErrorHandlerPusher quiet(note, &job);
  CPLSetCurrentErrorHandlerCatchDebug(FALSE);
  try {
    work();
  } catch (const std::exception& error) {
    job.error = error.what();
  }
}

}  // namespace

Outcome warm(const WarmOptions& options) {
  const std::string store = required_store();
  const std::int64_t limit = store_limit_option(store);
  const StoreFolder folder(store);
  register_drivers();
  std::vector<Job> jobs;
  for (const std::string& file : options.files) {
    Job failure{file};
    attempt(failure, [&] {
      for (const std::string& name : rasters_in(file)) jobs.push_back({name});
    });
    if (!failure.error.empty()) jobs.push_back(failure);
  }

  ProgressBar bar(jobs.size(), options.progress);
  WorkerPool pool;
  pool.set_threads(std::min(CPLGetNumCPUs(), kMostRasters));
  const auto run = [&](std::int64_t index) {
    const auto number = static_cast<std::size_t>(index);
    Job& job = jobs[number];
    const auto report = [&](double fraction) { bar.set(number, fraction); };
    if (job.error.empty()) attempt(job, [&] { job.skipped = warm_raster(job.name, options, report); });
    report(1);
  };
  pool.for_each(
      std::ssize(jobs), [] { return kMostRasters; }, run, [](std::int64_t /*begun*/) {});
  bar.finish();

  Outcome outcome;
  CPLJSONArray rasters;
  for (const Job& job : jobs) {
    CPLJSONObject json;
    json.Add("name", as_utf8(job.name));
    for (const auto& [key, text] : {std::pair("skipped", job.skipped), std::pair("error", job.error)}) {
      if (text.empty()) continue;
      json.Add(key, as_utf8(text));
      outcome.text += job.name + ": " + key + ": " + text + '\n';
    }
    outcome.failed |= !job.error.empty();
    rasters.Add(json);
  }
  const std::int64_t bytes = folder.usage().bytes;
  outcome.json.Add("rasters", rasters);
  outcome.json.Add("decoded", statistic("CHUNK_LOADS"));
  outcome.json.Add("already_stored", statistic("STORE_HITS"));
  outcome.json.Add("store_bytes", static_cast<GInt64>(bytes));
  outcome.text += "Decoded " + std::to_string(statistic("CHUNK_LOADS")) + " chunks, and found " +
                  std::to_string(statistic("STORE_HITS")) + " in the store. It holds " +
                  in_mebibytes(static_cast<double>(bytes)) + " of at most " + in_mebibytes(static_cast<double>(limit)) +
                  ".\n";
  return outcome;
}

}  // namespace rcache
