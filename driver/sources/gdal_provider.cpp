#include "sources/gdal_provider.h"

#include <chrono>

#include "gdal_versions.h"
#include "sources/window_provider.h"

namespace rcache {
namespace {

// Opening a spare handle that is quicker than this is always worth it.
constexpr double kQuickOpenSeconds = 0.001;
// Decoders work on wider numbers than they give, in several arrays.
constexpr std::int64_t kWorkingBytesPerElement = 20;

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

GdalProvider::GdalProvider(const SourceLayers& layers, VariableDescriptor descriptor, Access access,
                           std::int64_t library_cache)
    // A driver keeps the last chunk that it decoded; a stream only a row.
    : DriverCaller(std::max({library_cache, decoder_memory_of(layers.file->dataset()),
                             access == Access::kStream ? 0 : ChunkGrid(descriptor).chunk_bytes()})),
      layers_(layers),
      descriptor_(std::move(descriptor)),
      access_(access == Access::kParallel && !layers.file->name().stamp ? Access::kSerial : access) {}

void GdalProvider::read_part(const ChunkGrid& /*grid*/, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) {
  const Range rows{chunk.rows().start + part.rows.start, part.rows.count};
  const Range columns{chunk.columns().start + part.columns.start, part.columns.count};
  std::vector<int> numbers;
  for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
    numbers.push_back(static_cast<int>(chunk.layers[static_cast<std::size_t>(layer)] + 1));
  }
  const bool alone = layers_.bands.size() == 1;
  const auto read_from = [&](GDALRasterBand& first) {
    int width = 0;
    int height = 0;
    first.GetBlockSize(&width, &height);
    if (access_ == Access::kParallel && chunk.layers.size() == 1 && height == 1 && width == first.GetXSize() &&
        columns.count == width) {
      return read_rows(alone ? first : *first.GetDataset()->GetRasterBand(numbers.front()), rows, target);
    }
    const bool succeeded = read_window(first, alone, numbers, rows, columns, target.data());
    // An interleaved source leaves blocks of the other bands too.
    for (const std::int64_t layer : chunk.layers) {
      drop_blocks(alone ? first : *first.GetDataset()->GetRasterBand(static_cast<int>(layer + 1)), rows, columns);
    }
    return succeeded;
  };

  const auto start = std::chrono::steady_clock::now();
  call_driver([&](const Verdict& verdict) {
    if (!on_owner_thread()) {
      if (remote()) verdict(false);
      return layers_.file->spare_handles().with([&](GDALDataset& spare) { verdict(read_from(twin_in(spare))); });
    }
    const bool succeeded = read_from(*layers_.bands.front());
    next_row_ = rows.end();
    if (!succeeded && access_ == Access::kStream) rewind();
    verdict(succeeded);
  });
  layers_.file->require_unchanged();
  seconds_decoding_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The first layer in a spare handle.
GDALRasterBand& GdalProvider::twin_in(GDALDataset& spare) const {
  // An overview or mask file that has been replaced would be found under the same path.
  if (!layers_.path.stays_in_root() && !layers_.file->sidecar_versions(spare)) {
    throw UseSourceDriver("an overview or mask file has changed");
  }
  GDALRasterBand* const band = layers_.path.find_in(spare);
  GDALRasterBand& own = *layers_.bands.front();
  if (band == nullptr || band->GetXSize() != own.GetXSize() || band->GetYSize() != own.GetYSize() ||
      band->GetRasterDataType() != own.GetRasterDataType()) {
    throw UseSourceDriver("a spare handle shows other bands");
  }
  return *band;
}

// A decoder that has failed may go on to give garbage. From the top, it meets the same error again.
void GdalProvider::rewind() {
  GDALRasterBand& band = *layers_.bands.front();
  std::array<std::byte, 16> pixel{};
  read_window(band, true, {}, {0, 1}, {0, 1}, pixel.data());
  for (GDALRasterBand* const layer : layers_.bands) drop_blocks(*layer, {0, 1}, {0, 1});
  next_row_ = 0;
}

int GdalProvider::concurrency() const {
  // A spare handle is opened once decoding has cost as much as that will.
  const bool pays = layers_.file->seconds_to_open() < std::max(kQuickOpenSeconds, seconds_decoding_.load());
  return access_ == Access::kParallel && pays ? most_handles() : 1;
}

std::int64_t GdalProvider::working_bytes(const ChunkGrid& grid) const {
  return access_ == Access::kParallel ? grid.chunk_box().elements() * kWorkingBytesPerElement : grid.chunk_bytes();
}

std::optional<std::int64_t> GdalProvider::next_row() const {
  return access_ == Access::kStream ? std::optional(next_row_) : std::nullopt;
}

Route through_driver(Route route, const SourceLayers& layers, VariableDescriptor descriptor,
                     GdalProvider::Access access, std::string reason, std::int64_t library_cache) {
  if (layers.remote() && access != GdalProvider::Access::kStream) {
    route.provider = std::make_unique<WindowProvider>(layers, std::move(descriptor), library_cache);
  } else {
    route.provider = std::make_unique<GdalProvider>(layers, std::move(descriptor), access, library_cache);
  }
  route.reason = std::move(reason);
  return route;
}

VariableDescriptor stream_of(const SourceLayers& layers) {
  VariableDescriptor descriptor = layers.in_blocks(std::ssize(layers.bands));
  group_strips(descriptor, kStripGroupBytes);
  return descriptor;
}

}  // namespace rcache
