#include "chunk_grid.h"

#include <stdexcept>
#include <utility>

namespace rcache {
namespace {

// Leaves room to add two sizes and to multiply by an element's.
constexpr std::int64_t kLargest = std::int64_t{1} << 57;
// A region lists its layers.
constexpr std::int64_t kDeepestChunk = std::int64_t{1} << 22;

void require(bool condition, const VariableDescriptor& descriptor, const char* problem) {
  if (!condition) throw std::invalid_argument("variable " + descriptor.name + ": " + problem);
}

}  // namespace

ChunkGrid::ChunkGrid(VariableDescriptor descriptor) : descriptor_(std::move(descriptor)) {
  const Extents& shape = descriptor_.shape;
  const Extents& chunk = descriptor_.chunk_shape;
  const std::size_t rank = shape.size();
  require(rank >= 2 && chunk.size() == rank, descriptor_, "shape and chunk shape need the same two or more axes");
  const auto multiply = [this](std::int64_t& product, std::int64_t factor) {
    require(factor <= kLargest / product, descriptor_, "too large");
    product *= factor;
  };
  std::int64_t chunk_elements = 1;
  std::int64_t depth = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    require(shape[axis] > 0 && chunk[axis] > 0, descriptor_, "sizes must be positive");
    require(shape[axis] <= kLargest && chunk[axis] <= kLargest, descriptor_, "too large");
    multiply(chunk_elements, std::min(shape[axis], chunk[axis]));
    if (axis + 2 < rank) {
      multiply(layer_count_, shape[axis]);
      multiply(chunk_count_, divide_up(shape[axis], chunk[axis]));
      depth *= std::min(shape[axis], chunk[axis]);
    }
  }
  require(depth <= kDeepestChunk, descriptor_, "its chunks are too deep");
  rows_ = {shape[rank - 2], chunk[rank - 2]};
  columns_ = {shape.back(), chunk.back()};
  chunk_rows_ = rows_.chunks();
  chunk_columns_ = columns_.chunks();
  multiply(chunk_count_, chunk_rows_);
  multiply(chunk_count_, chunk_columns_);
  chunk_box_ = {{0, depth}, {0, std::min(rows_.size, rows_.step)}, {0, std::min(columns_.size, columns_.step)}};
}

ChunkGrid::LayerPlace ChunkGrid::place_of(std::int64_t layer) const {
  LayerPlace place;
  std::int64_t slab_stride = 1;
  for (std::size_t axis = descriptor_.shape.size() - 2; axis-- > 0;) {
    const GridAxis grid{descriptor_.shape[axis], descriptor_.chunk_shape[axis]};
    const std::int64_t position = axis == 0 ? layer : layer % grid.size;
    const std::int64_t chunk = grid.chunk_of(position);
    const Range span = grid.span_of(chunk);
    place.slab += chunk * slab_stride;
    place.layer += (position - span.start) * place.depth;
    place.depth *= span.count;
    if (axis == 0) break;
    slab_stride *= grid.chunks();
    layer /= grid.size;
  }
  return place;
}

ChunkRegion ChunkGrid::region_of(std::int64_t index) const {
  if (index < 0 || index >= chunk_count_) throw std::out_of_range("variable " + descriptor_.name + ": no such chunk");
  const std::size_t rank = descriptor_.shape.size();
  ChunkRegion region{index, Extents(rank), Extents(rank), {0}};
  for (std::size_t axis = rank; axis-- > 0;) {
    const GridAxis grid{descriptor_.shape[axis], descriptor_.chunk_shape[axis]};
    const Range span = grid.span_of(index % grid.chunks());
    index /= grid.chunks();
    region.offsets[axis] = span.start;
    region.shape[axis] = span.count;
  }
  for (std::size_t axis = 0; axis + 2 < rank; ++axis) {
    std::vector<std::int64_t> layers;
    for (const std::int64_t outer : region.layers) {
      for (std::int64_t i = 0; i < region.shape[axis]; ++i) {
        layers.push_back(outer * descriptor_.shape[axis] + region.offsets[axis] + i);
      }
    }
    region.layers = std::move(layers);
  }
  return region;
}

}  // namespace rcache
