// PNG. The driver inflates a whole 8-bit image in one go twice as fast as row by row, but then skips the checksums.

#include <libdeflate.h>

#include <cstring>

#include "gdal_provider.h"
#include "raw_file.h"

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

// The image is one chunk from the first handle on that starts in the lower half, or that would have to go through
// cached rows again.
Route route_png(const SourceVariable& source, const RouteOptions& options) {
  const VariableDescriptor whole = source.whole(source.depth());
  const auto in_chunks = [&](Route route, const VariableDescriptor& chunks) {
    return through_driver(std::move(route), source, chunks, GdalProvider::Access::kStream, kOwnCodec);
  };
  Route route = Route::cached(source);
  // The driver shows a small image as one block, which it always reads in one go.
  if (source.in_blocks(source.depth()).chunk_shape == whole.chunk_shape) return in_chunks(std::move(route), whole);
  route.options_for_loads.SetNameValue("GDAL_PNG_WHOLE_IMAGE_OPTIM", "NO");
  route = in_chunks(std::move(route), stream_of(source));
  if (whole.type != ElementType::kUInt8 || !route.shared || source.slow_to_reach() || !source.path.stays_in_root())
    return route;

  VariableCache& rows = route.product->variable(*route.provider, route.key.text());
  if (!Admission::keeps_as_one_chunk(ChunkGrid(whole).chunk_bytes(), rows.room(*route.provider))) return route;
  const auto notes = route.product->notes<PngNotes>(route.key.text());
  if (!notes->read_whole && !notes->damaged && !rows.has(rows.grid().rows().chunk_of(options.first_read_reaches)) &&
      (rows.has(0) || 2 * options.first_read_reaches >= whole.shape[1])) {
    (checksums_match(source.file->version()) ? notes->read_whole : notes->damaged) = true;
  }
  if (!notes->read_whole) return route;
  route.key.part = "whole";
  route.options_for_loads.Clear();
  return in_chunks(std::move(route), whole);
}

}  // namespace

const Format kPngFormat = {.route = route_png,
                           .options_read_at_open = "GDAL_PNG_SINGLE_BLOCK=YES GDAL_PNG_WHOLE_IMAGE_OPTIM=YES",
                           .takes_over_gdals_file = true,
                           .sidecars = Format::Sidecars::kAtOpen};

}  // namespace rcache
