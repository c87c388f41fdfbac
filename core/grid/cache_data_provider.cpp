#include "cache_data_provider.h"

#include <algorithm>

#include "buffer.h"

namespace rcache {

void CacheDataProvider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                                  std::span<std::byte> target) {
  const Box whole = chunk.whole();
  if (part == whole) return read_chunk(grid, chunk, target);
  const Buffer all = Buffer::scratch(whole.elements() * grid.element_size());
  read_chunk(grid, chunk, all.span());
  copy_part(all.data(), whole, part, grid.element_size(), target.data());
}

void copy_part(const std::byte* from, const Box& whole, const Box& part, std::int64_t element_size, std::byte* to) {
  for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
    for (std::int64_t row = part.rows.start; row < part.rows.end(); ++row) {
      to = std::copy_n(from + whole.position_of(layer, row, part.columns.start) * element_size,
                       part.columns.count * element_size, to);
    }
  }
}

}  // namespace rcache
