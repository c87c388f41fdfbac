// PNG. The driver inflates a whole 8-bit image in one go twice as fast as row by row, but then skips the checksums.

#include <libdeflate.h>

#include <cstring>

#include "sources/formats.h"
#include "sources/gdal_provider.h"
#include "sources/raw_file.h"

namespace rcache {
namespace {

struct PngNotes final : ProductNotes {
  std::int64_t bytes() const override { return 64; }
  std::atomic<bool> read_whole = false;
  std::atomic<bool> damaged = false;
};

// Whether a reader of rows would find every checksum right. Each part of the file is a length, a type and that many
// bytes, and the checksum of those two.
bool checksums_match(const FileVersion& version) {
  constexpr std::int64_t kSignature = 8;
  constexpr std::int64_t kFrame = 12;
  RawFile file(version);
  const Buffer buffer = Buffer::scratch(file.size());
  file.read(0, buffer.span());
  file.require_unchanged();
  const auto number_at = [&](std::int64_t position) {
    std::uint32_t number = 0;
    std::memcpy(&number, buffer.data() + position, sizeof number);
    return CPL_MSBWORD32(number);
  };
  for (std::int64_t part = kSignature; part + kFrame <= file.size();) {
    const std::uint32_t length = number_at(part);
    const std::byte* const type = buffer.data() + part + 4;
    part += kFrame + length;
    if (part > file.size() || libdeflate_crc32(0, type, std::size_t{length} + 4) != number_at(part - 4)) return false;
    if (std::memcmp(type, "IEND", 4) == 0) return true;
  }
  return false;
}

}  // namespace

// The image is one chunk from the first handle on that starts in the lower half, or that would have to go through
// cached rows again.
Route route_png(const SourceLayers& layers, const Settings& /*settings*/) {
  const VariableDescriptor whole = layers.whole(std::ssize(layers.bands));
  const auto in_chunks = [&](Route route, const VariableDescriptor& chunks) {
    return through_driver(std::move(route), layers, chunks, GdalProvider::Access::kStream, kOwnCodec);
  };
  Route route = Route::cached(layers);
  // The driver shows a small image as one block, which it always reads in one go.
  if (layers.in_blocks(std::ssize(layers.bands)).chunk_shape == whole.chunk_shape)
    return in_chunks(std::move(route), whole);
  route.options_for_loads.SetNameValue("GDAL_PNG_WHOLE_IMAGE_OPTIM", "NO");
  route = in_chunks(std::move(route), stream_of(layers));
  if (whole.type != ElementType::kUInt8 || !route.shared || layers.remote() || !layers.path.stays_in_root())
    return route;

  VariableCache& rows = route.product->variable(*route.provider, route.key.text());
  if (ChunkGrid(whole).chunk_bytes() > rows.room(*route.provider) / 4) return route;
  const auto notes = std::static_pointer_cast<PngNotes>(
      route.product->notes(route.key.text(), [] { return std::make_shared<PngNotes>(); }));
  if (!notes->read_whole && !notes->damaged && !rows.has(rows.grid().rows().chunk_of(layers.first_read_reaches)) &&
      (rows.has(0) || 2 * layers.first_read_reaches >= whole.shape[1])) {
    (checksums_match(layers.file->version()) ? notes->read_whole : notes->damaged) = true;
  }
  if (!notes->read_whole) return route;
  route.key.part = "whole";
  route.options_for_loads.Clear();
  return in_chunks(std::move(route), whole);
}

}  // namespace rcache
