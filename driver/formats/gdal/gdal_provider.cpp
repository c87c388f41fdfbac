#include "gdal_provider.h"

#include <chrono>

#include "gdal_versions.h"

namespace rcache {
namespace {

// Opening a spare handle that is quicker than this is always worth it.
constexpr double kQuickOpenSeconds = 0.001;
// Understudies leave this many spare descriptors to workers, which gain more by them.
constexpr int kDescriptorsForWorkers = 12;

// Decoders work on wider numbers than they give, in several arrays.
std::int64_t heap_bytes_for(const ChunkGrid& grid) {
  return grid.chunk_box().elements() * (8 + 3 * grid.element_size() / 2);
}

bool is_parallel(GdalProvider::Access access) {
  return access == GdalProvider::Access::kParallel || access == GdalProvider::Access::kBlockByBlock;
}

// A driver keeps the last chunk that it decoded, and a stream only a row. A decoder that starts afresh for each block
// keeps nothing else.
std::int64_t retained_by(const SourceVariable& source, const ChunkGrid& grid, GdalProvider::Access access) {
  if (access == GdalProvider::Access::kBlockByBlock && grid.chunk_count() > 1) return grid.chunk_bytes();
  return std::max(source.file->decoder_memory(), access == GdalProvider::Access::kStream ? 0 : grid.chunk_bytes());
}

// Reads the bands of `numbers` (from 1) in the dataset of `first`, or `first` alone if it is the only layer.
bool read_window(GDALRasterBand& first, bool alone, std::vector<int> numbers, const Range& rows, const Range& columns,
                 void* target) {
  const auto x = static_cast<int>(columns.start);
  const auto y = static_cast<int>(rows.start);
  const auto width = static_cast<int>(columns.count);
  const auto height = static_cast<int>(rows.count);
  const GDALDataType type = first.GetRasterDataType();
  if (alone) return first.RasterIO(GF_Read, x, y, width, height, target, width, height, type, 0, 0, nullptr) == CE_None;
  return first.GetDataset()->RasterIO(GF_Read, x, y, width, height, target, width, height, type,
                                      static_cast<int>(numbers.size()), numbers.data(), 0, 0, 0, nullptr) == CE_None;
}

// Blocks that are whole rows go straight to the target, and not through GDAL's block cache.
bool read_rows(GDALRasterBand& band, const Range& rows, std::span<std::byte> target) {
  const std::int64_t row_bytes = std::ssize(target) / rows.count;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    if (band.ReadBlock(0, static_cast<int>(rows.start + row), target.data() + row * row_bytes) != CE_None) return false;
  }
  return true;
}

// Takes the window's blocks out of GDAL's block cache again.
void drop_blocks(GDALRasterBand& band, const Range& rows, const Range& columns) {
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  for (std::int64_t row = rows.start / height; row <= rows.last() / height; ++row) {
    for (std::int64_t column = columns.start / width; column <= columns.last() / width; ++column) {
      band.FlushBlock(static_cast<int>(column), static_cast<int>(row), FALSE);
    }
  }
}

}  // namespace

bool read_and_forget(GDALRasterBand& band, const Range& rows, const Range& columns, void* target) {
  const bool succeeded = read_window(band, true, {}, rows, columns, target);
  drop_blocks(band, rows, columns);
  return succeeded;
}

GdalProvider::GdalProvider(const Route& route, const SourceVariable& source, VariableDescriptor descriptor,
                           Access access, std::int64_t library_cache)
    : DriverCaller(route, source, std::max(library_cache, retained_by(source, ChunkGrid(descriptor), access)),
                   heap_bytes_for(ChunkGrid(descriptor))),
      descriptor_(std::move(descriptor)),
      // Only the key tells whether a spare handle shows the same.
      access_(is_parallel(access) && !route.shared ? Access::kSerial : access),
      gaps_(route.gaps),
      needs_every_byte_(source.file->has_seen_every_byte()),
      has_understudy_(route.shared && !remote() && source.format->library_shares_file == Format::never &&
                      !source.format->keeps_what_it_decodes && spare_descriptors > kDescriptorsForWorkers) {}

void GdalProvider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) {
  const auto start = std::chrono::steady_clock::now();
  const auto load = [&](const Bands& bands) { load_from(bands, grid, chunk, part, target); };
  if (!on_owner_thread() || !load_by_understudy(load)) {
    as_owner([&] {
      if (may_use_own_source(grid, chunk)) return load_by_own_source(load);
      source().file->spare_handles().with([&](GDALDataset& spare) { load(twins_in(spare)); });
    });
  }
  if (access_ == Access::kStream) next_row_ = chunk.rows().start + part.rows.end();
  seconds_decoding_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool GdalProvider::load_by_understudy(const Load& load) try {
  if (!has_understudy_ || !source().file->is_trusted()) return false;
  source().file->understudy().with([&](GDALDataset& understudy) {
    const Bands bands = twins_in(understudy);
    as_owner([&] { load(bands); });
  });
  return true;
} catch (const DriverTrouble&) {
  source().file->distrust();
  throw;
} catch (const UseSourceDriver&) {
  return has_understudy_ = false;
}

void GdalProvider::load_by_own_source(const Load& load) {
  const Bands& own = source().bands();
  if (!source().file->is_trusted()) throw DriverTrouble();
  // After a failed download, such a decoder makes up the rest without a word, and no stand-in may open by then.
  if (access_ == Access::kStream && server() != nullptr && source().file->stand_in() == nullptr) throw DriverTrouble();
  try {
    load(own);
    if (needs_every_byte_ && !source().file->has_seen_every_byte()) throw DriverTrouble();
  } catch (const DriverTrouble& trouble) {
    source().file->spoil(trouble.messages);
    throw;
  }
  ++own_loads_;
}

bool GdalProvider::may_use_own_source(const ChunkGrid& grid, const ChunkRegion& chunk) const {
  if (!on_owner_thread() || source().own_source_read_otherwise || own_source_is_full(grid)) return false;
  // The GRIB driver tells another nodata value of a band that it has decoded, so the handle's own source decodes only
  // those that the program has read. A lazy source would first be asked all that has been answered for it, for which
  // that driver reads every message.
  return !source().format->decoding_may_change_nodata ||
         (source().read_as_at_first.contains(static_cast<int>(chunk.layers.front() + 1)) &&
          source().file->open_dataset() != nullptr);
}

void GdalProvider::load_from(const Bands& bands, const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) const {
  bool has_gaps = false;
  if (gaps_) {
    require_clean([&] {
      has_gaps = note_gaps(grid, chunk, bands);
      return true;
    });
  }
  // What the handle's own source says of its sidecars is for the program to hear.
  if (has_gaps) gaps_->values();
  require_clean([&] { return (!has_gaps || gaps_->are_the_same_in(bands)) && read_from(bands, chunk, part, target); });
}

bool GdalProvider::read_from(const Bands& bands, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) const {
  const Range rows{chunk.rows().start + part.rows.start, part.rows.count};
  const Range columns{chunk.columns().start + part.columns.start, part.columns.count};
  std::vector<int> numbers;
  for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
    numbers.push_back(static_cast<int>(chunk.layers[static_cast<std::size_t>(layer)] + 1));
  }
  GDALRasterBand& first = *bands[static_cast<std::size_t>(numbers.front() - 1)];
  int width = 0;
  int height = 0;
  first.GetBlockSize(&width, &height);
  // Libraries leave the target as it is where a chunk is absent and has no fill value.
  std::ranges::fill(target, std::byte{});
  if (access_ != Access::kStream && chunk.layers.size() == 1 && height == 1 && width == first.GetXSize() &&
      columns.count == width) {
    return read_rows(first, rows, target);
  }
  // Before, since nothing vouches for what earlier reads have left. An interleaved source leaves blocks of the other
  // bands too.
  const auto drop_all = [&] {
    for (const std::int64_t layer : chunk.layers) drop_blocks(*bands[static_cast<std::size_t>(layer)], rows, columns);
  };
  drop_all();
  const bool succeeded = read_window(first, bands.size() == 1, numbers, rows, columns, target.data());
  drop_all();
  return succeeded;
}

// Spare handles are told to keep nothing, so they take over once they pay. On a network, opening one takes too long.
bool GdalProvider::own_source_is_full(const ChunkGrid& grid) const {
  constexpr std::int64_t kBudgetDivisor = 16;
  if (!source().format->keeps_what_it_decodes || remote()) return false;
  return (own_loads_ > 0 && concurrency() > 1) ||
         own_loads_ > source().file->cache().statistics().memory_limit / kBudgetDivisor / grid.chunk_bytes();
}

// A spare handle finds the sidecars of its own moment.
GdalProvider::Bands GdalProvider::twins_in(GDALDataset& spare) const {
  const QuietErrors quiet;  // the handle's own source has said the same of its overviews and masks
  const auto has_same_sidecars = [&] {
    const auto sidecars = source().file->sidecars(spare);
    const auto is_listed = [&](const SourceKey::File& file) { return std::ranges::count(*sidecars, file) > 0; };
    return sidecars && std::ranges::all_of(std::span(key().files).subspan(source().file->files()->size()), is_listed);
  };
  const bool key_has_files = !key().files.empty();
  Bands twins = source().twins_in(spare);
  if (twins.empty() || (!source().path.stays_in_root() && !remote() && !(key_has_files && has_same_sidecars()))) {
    throw UseSourceDriver("a spare handle shows other bands");
  }
  return twins;
}

// Tells whether there are any. The region may span several chunks.
bool GdalProvider::note_gaps(const ChunkGrid& grid, const ChunkRegion& region, const Bands& bands) const {
  GDALRasterBand& band = *bands[static_cast<std::size_t>(region.layers.front())];
  const Range rows = grid.rows().chunks_of(region.rows());
  const Range columns = grid.columns().chunks_of(region.columns());
  bool found = false;
  for (std::int64_t number = 0; number < rows.count * columns.count; ++number) {
    const std::int64_t row = rows.start + number / columns.count;
    const std::int64_t column = columns.start + number % columns.count;
    const Range y = grid.rows().span_of(row);
    const Range x = grid.columns().span_of(column);
    const int status =
        band.GetDataCoverageStatus(static_cast<int>(x.start), static_cast<int>(y.start), static_cast<int>(x.count),
                                   static_cast<int>(y.count), GDAL_DATA_COVERAGE_STATUS_EMPTY, nullptr);
    if ((status & GDAL_DATA_COVERAGE_STATUS_EMPTY) == 0) continue;
    gaps_->note(grid.index_of(grid.place_of(region.layers.front()).slab, row, column));
    found = true;
  }
  return found;
}

int GdalProvider::concurrency() const {
  // A spare handle is opened once decoding has cost as much as that will.
  const bool pays = source().file->seconds_to_open() < std::max(kQuickOpenSeconds, seconds_decoding_.load());
  return is_parallel(access_) && pays ? most_handles() : 1;
}

std::int64_t GdalProvider::working_bytes(const ChunkGrid& grid) const {
  return is_parallel(access_) ? heap_bytes_for(grid) : grid.chunk_bytes();
}

std::optional<std::int64_t> GdalProvider::next_row() const {
  return access_ == Access::kStream ? std::optional(next_row_) : std::nullopt;
}

Route through_driver(Route route, const SourceVariable& source, VariableDescriptor descriptor,
                     GdalProvider::Access access, std::string reason, std::int64_t library_cache) {
  if (access == GdalProvider::Access::kStream && source.file->open_raised_messages()) {
    return Route::bypass("the driver warns of its header each time that it starts from the top");
  }
  if (source.slow_to_reach() && access != GdalProvider::Access::kStream &&
      access != GdalProvider::Access::kBlockByBlock) {
    route.provider = std::make_unique<WindowProvider>(route, source, std::move(descriptor), library_cache);
  } else {
    route.provider = std::make_unique<GdalProvider>(route, source, std::move(descriptor), access, library_cache);
  }
  route.reason = std::move(reason);
  return route;
}

VariableDescriptor stream_of(const SourceVariable& source) {
  VariableDescriptor descriptor = source.in_blocks(source.depth());
  group_strips(descriptor);
  return descriptor;
}

}  // namespace rcache
