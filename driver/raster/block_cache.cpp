#include "block_cache.h"

#include <cstring>

#include "rcache/admission.h"

namespace rcache {

bool get_block(GDALRasterBand& band, int column, int row, void* pixels) {
  GDALRasterBlock* const block = band.TryGetLockedBlockRef(column, row);
  if (block == nullptr) return false;
  std::memcpy(pixels, block->GetDataRef(), static_cast<std::size_t>(block->GetBlockSize()));
  block->DropLock();
  return true;
}

void put_block(GDALRasterBand& band, int column, int row, const void* pixels) {
  GDALRasterBlock* const block = band.GetLockedBlockRef(column, row, TRUE);
  if (block == nullptr) return;
  std::memcpy(block->GetDataRef(), pixels, static_cast<std::size_t>(block->GetBlockSize()));
  block->DropLock();
}

// GDAL converts some values otherwise in a run than singly, but not to Float64.
bool is_a_pinpoint(const RasterRequest& request, GDALDataType type) {
  return std::int64_t{request.width} * request.height <= Admission::kPinpointPixels && request.plain() &&
         (request.type == type || request.type == GDT_Float64 || request.width == 1) &&
         (request.extra == nullptr || request.extra->pfnProgress == nullptr) &&
         ((request.width == 1 && request.height == 1) || request.has_a_plain_buffer(1));
}

bool copy_from_blocks(GDALRasterBand& band, const RasterRequest& request) {
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  const auto x = static_cast<int>(request.columns.start);
  if (request.width > width - x % width) return false;
  auto* to = static_cast<std::byte*>(request.data);
  for (auto y = static_cast<int>(request.rows.start); y < request.rows.end();) {
    GDALRasterBlock* const block = band.TryGetLockedBlockRef(x / width, y / height);
    if (block == nullptr) return false;
    const int size = GDALGetDataTypeSizeBytes(block->GetDataType());
    for (std::int64_t row = y % height; row < height && y < request.rows.end(); ++row, ++y, to += request.line_space) {
      GDALCopyWords64(static_cast<std::byte*>(block->GetDataRef()) + (row * width + x % width) * size,
                      block->GetDataType(), size, to, request.type, static_cast<int>(request.pixel_space),
                      request.width);
    }
    block->DropLock();
  }
  return true;
}

}  // namespace rcache
