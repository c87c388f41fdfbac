#include "rcache/cache_data_provider.h"

#include <algorithm>

#include "rcache/buffer.h"

namespace rcache {

void CacheDataProvider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                                  std::span<std::byte> target) {
  const Box whole = chunk.whole();
  if (part == whole) return read_chunk(grid, chunk, target);
  const std::int64_t size = grid.element_size();
  const Buffer all = Buffer::scratch(whole.elements() * size);
  read_chunk(grid, chunk, all.span());
  std::byte* to = target.data();
  for (std::int64_t layer = part.layers.start; layer < part.layers.end(); ++layer) {
    for (std::int64_t row = part.rows.start; row < part.rows.end(); ++row) {
      to = std::copy_n(all.data() + whole.position_of(layer, row, part.columns.start) * size, part.columns.count * size,
                       to);
    }
  }
}

}  // namespace rcache
