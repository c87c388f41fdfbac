#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "json_text.h"
#include "options.h"
#include "progress.h"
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
constexpr const char* kDiskIsFull = "the chunks do not all fit on the store's disk";
constexpr std::int64_t kDiskBlock = 4096;

Range pixels_between(double from, double to, std::int64_t size) {
  const auto start = static_cast<std::int64_t>(from * static_cast<double>(size));
  return Range::between(start,
                        std::max(start + 1, static_cast<std::int64_t>(std::ceil(to * static_cast<double>(size)))));
}

// Some chunks of a band, or of one of its overviews.
struct Part {
  GDALRasterBand& band;
  ChunkGrid grid;
  Range rows;
  Range columns;
  std::int64_t depth = 1;  // of the chunks

  // The values of the chunks that these of its rows lie in.
  double bytes(const Range& some_rows) const {
    const auto whole = [](const GridAxis& axis, const Range& range) {
      const Range chunks = axis.chunks_of(range);
      return static_cast<double>(axis.span_of(chunks.last()).end() - axis.span_of(chunks.start).start);
    };
    return whole(grid.rows(), some_rows) * whole(grid.columns(), columns) *
           static_cast<double>(depth * grid.element_size());
  }
  // With their headers, and rounded up to the disk's blocks.
  double bytes_in_store() const {
    return bytes(rows) + static_cast<double>(grid.rows().chunks_of(rows).count *
                                             grid.columns().chunks_of(columns).count * kDiskBlock);
  }
};

// In requests that end where its chunks do. `report` is told of the bytes that have been added.
void read_part(const Part& part, const std::function<void(double)>& report) {
  const auto& [band, grid, rows, columns, depth] = part;
  const std::int64_t chunks = std::max<std::int64_t>(kRequestBytes / grid.chunk_bytes(), kMostRasters);
  const std::int64_t across = std::min(chunks, grid.columns().chunks_of(columns).count);
  const GridAxis down{rows.end(), grid.chunk_box().rows.count * (chunks / across)};
  const GridAxis along{columns.end(), grid.chunk_box().columns.count * across};
  for (std::int64_t row = down.chunk_of(rows.start); row < down.chunks(); ++row) {
    const Range y = down.span_of(row).overlap(rows);
    for (std::int64_t column = along.chunk_of(columns.start); column < along.chunks(); ++column) {
      const Range x = along.span_of(column).overlap(columns);
      const Buffer pixels = Buffer::scratch(y.count * x.count * grid.element_size());
      const auto width = static_cast<int>(x.count);
      const auto height = static_cast<int>(y.count);
      if (band.RasterIO(GF_Read, static_cast<int>(x.start), static_cast<int>(y.start), width, height, pixels.data(),
                        width, height, band.GetRasterDataType(), 0, 0, nullptr) != CE_None) {
        throw std::runtime_error(CPLGetLastErrorMsg());
      }
    }
    report(part.bytes(y));
  }
}

// Empty if the band's chunks go into the store.
std::string obstacle_to_storing(GDALRasterBand& band, const std::optional<ChunkGrid>& grid, const std::string& name) {
  if (cache_item(band, "CACHED").empty()) return "the plugin does not wrap this format";
  if (!grid) return cache_item(band, "READ_REASON");
  if (cache_item(band, "SHARED") != "YES") return "nothing tells this version of it from others";
  const bool small = grid->chunk_bytes() < Admission::kSmallestStoredChunk && !name.contains("/vsi");
  return small ? "its chunks decode faster than they are stored" : "";
}

std::vector<Share> shares_of(GDALDataset& dataset, const Raster& raster, const WarmOptions& options) {
  if (options.box.empty()) return std::vector<Share>(1);
  const bool in_the_mosaics_crs = options.crs.empty() && dataset.GetSpatialRef() != nullptr;
  return shares_within(dataset, options.box, in_the_mosaics_crs ? raster.mosaic_crs : options.crs);
}

// Returns why it was skipped, if it was.
std::string for_each_part(const Raster& raster, const WarmOptions& options,
                          const std::function<void(const Part&)>& visit) {
  const GDALDatasetUniquePtr dataset = open_raster(raster.name);
  if (dataset->GetRasterCount() == 0) return "it has no bands";
  const std::set<int> numbers = band_numbers(raster.bands, dataset->GetRasterCount());
  const std::vector<Share> shares = shares_of(*dataset, raster, options);
  if (shares.empty()) return "it lies outside the box";
  GDALRasterBand& first = *dataset->GetRasterBand(*numbers.begin());
  if (std::string obstacle = obstacle_to_storing(first, chunks_of(first), raster.name); !obstacle.empty())
    return obstacle;

  // A chunk is stored whole, so one band of those that share it is enough.
  std::set<std::pair<int, std::int64_t>> slabs;
  for (const int number : numbers) {
    GDALRasterBand* const band = dataset->GetRasterBand(number);
    for (int level = band->GetOverviewCount(); level >= 0; --level) {
      GDALRasterBand* const image = level == 0 ? band : band->GetOverview(level - 1);
      const std::optional<ChunkGrid> grid = image == nullptr ? std::nullopt : chunks_of(*image);
      if (!grid || !obstacle_to_storing(*image, grid, raster.name).empty()) continue;
      const bool is_layer = grid->layer_count() == dataset->GetRasterCount();
      const ChunkGrid::LayerPlace place = grid->place_of(is_layer ? number - 1 : 0);
      if (is_layer && !slabs.emplace(level, place.slab).second) continue;
      for (const Share& share : shares) {
        visit({*image, *grid, pixels_between(share.top, share.bottom, grid->rows().size),
               pixels_between(share.left, share.right, grid->columns().size), place.depth});
      }
    }
  }
  return {};
}

struct Job {
  Raster raster;
  std::string skipped;
  std::string error;
  double bytes = 0;
  double bytes_in_store = 0;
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

std::vector<Job> jobs_for(const WarmOptions& options) {
  std::vector<Job> jobs;
  std::set<std::pair<std::string, std::vector<std::string>>> listed;
  for (const std::string& file : options.files) {
    Job failure{{file, options.bands}};
    attempt(failure, [&] {
      for (const Raster& raster : rasters_in(failure.raster)) {
        if (listed.emplace(raster.name, raster.bands).second) jobs.push_back({raster});
      }
    });
    if (!failure.error.empty()) jobs.push_back(failure);
  }
  return jobs;
}

// Of the jobs that have neither failed nor been skipped.
void visit_parts(std::vector<Job>& jobs, const WarmOptions& options,
                 const std::function<void(Job&, const Part&)>& visit) {
  WorkerPool pool;
  pool.set_threads(std::min(CPLGetNumCPUs(), kMostRasters));
  const auto run = [&](std::int64_t index) {
    Job& job = jobs[static_cast<std::size_t>(index)];
    if (!job.error.empty() || !job.skipped.empty()) return;
    attempt(job,
            [&] { job.skipped = for_each_part(job.raster, options, [&](const Part& part) { visit(job, part); }); });
  };
  pool.for_each(std::ssize(jobs), [] { return kMostRasters; }, run, [](std::int64_t /*begun*/) {});
}

bool is_nearly_full(const std::string& folder) {
  const std::filesystem::space_info disk = std::filesystem::space(folder);
  return disk.available < disk.capacity / 4;
}

double sum_of(const std::vector<Job>& jobs, double Job::* figure) {
  return std::accumulate(jobs.begin(), jobs.end(), 0.0, [=](double sum, const Job& job) { return sum + job.*figure; });
}

}  // namespace

Outcome warm(const WarmOptions& options) {
  const std::string store = required_store();
  const std::int64_t limit = store_limit_option(store);
  const StoreFolder folder(store);
  register_drivers();
  std::vector<Job> jobs = jobs_for(options);
  visit_parts(jobs, options, [](Job& job, const Part& part) {
    job.bytes += part.bytes(part.rows);
    job.bytes_in_store += part.bytes_in_store();
  });
  // Its later chunks would only push out its earlier ones, and all others.
  if (const double needed = sum_of(jobs, &Job::bytes_in_store); needed > static_cast<double>(limit)) {
    throw std::runtime_error("these chunks need " + in_mebibytes(needed) + ", and do not fit in the store's " +
                             in_mebibytes(static_cast<double>(limit)) +
                             ". Nothing was stored. Raise RCACHE_STORE_LIMIT, or choose less with --bands or --bbox.");
  }
  Progress progress(sum_of(jobs, &Job::bytes), options.progress);
  visit_parts(jobs, options, [&](Job& job, const Part& part) {
    read_part(part, [&](double bytes) { progress.add(bytes, job.raster.name); });
  });
  progress.finish();

  Outcome outcome;
  CPLJSONArray rasters;
  for (const Job& job : jobs) {
    CPLJSONObject json;
    json.Add("name", as_utf8(job.raster.name));
    for (const auto& [key, text] : {std::pair("skipped", job.skipped), std::pair("error", job.error)}) {
      if (text.empty()) continue;
      json.Add(key, as_utf8(text));
      outcome.text += job.raster.name + ": " + key + ": " + text + '\n';
    }
    outcome.failed |= !job.error.empty();
    rasters.Add(json);
  }
  const std::int64_t bytes = folder.usage().bytes;
  outcome.json.Add("rasters", rasters);
  outcome.json.Add("decoded", static_cast<GInt64>(statistic("CHUNK_LOADS")));
  outcome.json.Add("already_stored", static_cast<GInt64>(statistic("STORE_HITS")));
  outcome.json.Add("store_bytes", static_cast<GInt64>(bytes));
  outcome.text += "Decoded " + std::to_string(statistic("CHUNK_LOADS")) + " chunks, and found " +
                  std::to_string(statistic("STORE_HITS")) + " in the store. It holds " +
                  in_mebibytes(static_cast<double>(bytes)) + " of at most " + in_mebibytes(static_cast<double>(limit)) +
                  ".\n";
  // The store leaves a part of its disk free.
  if (!outcome.failed && static_cast<double>(bytes) < sum_of(jobs, &Job::bytes) && is_nearly_full(store)) {
    outcome.failed = true;
    outcome.json.Add("error", kDiskIsFull);
    outcome.text += std::string("Error: ") + kDiskIsFull + ".\n";
  }
  return outcome;
}

}  // namespace rcache
