#include "tiff_provider.h"

#include "codec_pipeline.h"
#include "kernels.h"
#include "rcache/buffer.h"

namespace rcache {

TiffProvider::TiffProvider(CacheManager& cache, Image image, std::unique_ptr<TiffDirectory> opened, int threads)
    : image_(std::move(image)),
      blocks_(image_.blocks),
      remote_(RemoteRanges::of(cache, image_.file, RemoteRanges::Driver::kFetchesTogether, threads)),
      decoders_([this] { return open_decoder(); }) {
  if (opened) decoders_.add(std::move(opened));
}

void TiffProvider::expect(const ChunkGrid& grid, std::span<const std::int64_t> chunks, std::size_t needed) {
  remote_->expect({}, 0);
  std::vector<Range> extents;
  std::size_t needed_extents = 0;
  for (std::size_t number = 0; number < chunks.size(); ++number) {
    const ChunkRegion chunk = grid.region_of(chunks[number]);
    const Range block_rows = blocks_.rows().chunks_of(chunk.rows());
    RawFile file(image_.file, remote_.get(), &descriptor_);
    decoders_.with([&](TiffDirectory& decoder) {
      for (std::int64_t row = block_rows.start; row < block_rows.end(); ++row) {
        const Range extent =
            decoder.extent_of(file, block_number(chunk, row, blocks_.columns().chunk_of(chunk.columns().start)));
        if (extent.count > 0) extents.push_back(extent);
      }
      file.require_unchanged();
    });
    if (number < needed) needed_extents = extents.size();
  }
  if (!extents.empty()) remote_->expect(extents, needed_extents);
}

void TiffProvider::read_part(const ChunkGrid& /*grid*/, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) {
  RawFile file(image_.file, remote_.get(), &descriptor_);
  decoders_.with([&](TiffDirectory& decoder) {
    const bool decoded = decode(decoder, file, chunk, part, target.data());
    file.require_unchanged();
    if (!decoded) throw DamagedChunk("one of its blocks does not decode as expected");
  });
}

std::unique_ptr<TiffDirectory> TiffProvider::open_decoder() {
  RawFile file(image_.file, remote_.get(), &descriptor_);
  auto decoder = std::make_unique<TiffDirectory>(file, image_.directory);
  file.require_unchanged();
  return decoder;
}

std::uint32_t TiffProvider::block_number(const ChunkRegion& chunk, std::int64_t row, std::int64_t column) const {
  return static_cast<std::uint32_t>(blocks_.index_of(blocks_.place_of(chunk.layers.front()).slab, row, column));
}

bool TiffProvider::decode(TiffDirectory& decoder, RawFile& file, const ChunkRegion& chunk, const Box& part,
                          std::byte* target) const {
  const std::int64_t size = blocks_.element_size();
  const std::int64_t samples = blocks_.chunk_box().layers.count;
  const std::int64_t row_bytes = blocks_.columns().step * samples * size;
  // The part, in the image's rows and columns.
  const Box window{part.layers,
                   {chunk.rows().start + part.rows.start, part.rows.count},
                   {chunk.columns().start + part.columns.start, part.columns.count}};
  const Range block_rows = blocks_.rows().chunks_of(window.rows);
  const Range block_columns = blocks_.columns().chunks_of(window.columns);
  const bool is_laid_out_as_stored = samples == 1 && !decoder.leaves_differences() && block_columns.count == 1 &&
                                     window.columns.count == blocks_.columns().step;
  Buffer block;
  for (std::int64_t place = 0; place < block_rows.count * block_columns.count; ++place) {
    const std::int64_t block_row = block_rows.start + place / block_columns.count;
    const std::int64_t block_column = block_columns.start + place % block_columns.count;
    const Range span = blocks_.rows().span_of(block_row);
    const Range stored_rows{span.start, decoder.tiled() ? blocks_.rows().step : span.count};
    const auto stored_bytes = static_cast<std::size_t>(stored_rows.count * row_bytes);
    const std::uint32_t number = block_number(chunk, block_row, block_column);
    const bool absent = decoder.lacks(file, number);
    if (!absent && is_laid_out_as_stored && window.rows.contains(stored_rows)) {
      if (!decoder.decode(file, number, {target + (span.start - window.rows.start) * row_bytes, stored_bytes},
                          row_bytes))
        return false;
      continue;
    }
    if (block.size() == 0) block = Buffer::scratch(blocks_.rows().step * row_bytes);
    const std::byte* const gap_values = absent ? image_.gaps->values().data() : nullptr;
    if (absent) image_.gaps->note(chunk.index);
    if (!absent && !decoder.decode(file, number, block.span().first(stored_bytes), row_bytes)) return false;
    const Range rows = span.overlap(window.rows);
    const Range columns = blocks_.columns().span_of(block_column).overlap(window.columns);
    const std::int64_t skipped = columns.start - block_column * blocks_.columns().step;
    for (std::int64_t row = rows.start; row < rows.end(); ++row) {
      for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
        const std::byte* const from = block.data() + (row - span.start) * row_bytes + layer * size;
        std::byte* const to = target + window.position_of(layer, row, columns.start) * size;
        if (absent) {
          const std::int64_t band = chunk.layers[static_cast<std::size_t>(layer)];
          copy_strided(gap_values + band * size, 0, size, columns.count, to);
        } else if (decoder.leaves_differences()) {
          sum_strided(from, samples, size, skipped, columns.count, to);
        } else {
          copy_strided(from + skipped * samples * size, samples, size, columns.count, to);
        }
      }
    }
  }
  return true;
}

}  // namespace rcache
