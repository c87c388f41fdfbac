#pragma once

#include <cstdint>
#include <vector>

#include "box.h"
#include "variable_descriptor.h"

namespace rcache {

// Where one chunk lies in its variable. Chunks at an edge are cut to the variable.
struct ChunkRegion {
  std::int64_t index = 0;
  Extents offsets;
  Extents shape;
  std::vector<std::int64_t> layers;  // the variable's layer for each of the chunk's; not adjacent in a 4D chunk

  Range rows() const { return {offsets[offsets.size() - 2], shape[shape.size() - 2]}; }
  Range columns() const { return {offsets.back(), shape.back()}; }
  // All of the chunk, in the chunk's own coordinates.
  Box whole() const { return {{0, std::ssize(layers)}, {0, rows().count}, {0, columns().count}}; }
};

// The chunks along the rows or the columns.
struct GridAxis {
  std::int64_t size = 0;
  std::int64_t step = 1;
  std::int64_t shift = 0;  // positions that the first chunk lacks

  // The same chunks, seen from the other end.
  GridAxis mirrored() const { return {size, step, chunks() * step - size - shift}; }
  std::int64_t chunks() const { return divide_up(size + shift, step); }
  std::int64_t chunk_of(std::int64_t position) const { return (position + shift) / step; }
  Range chunks_of(const Range& range) const {
    return Range::between(chunk_of(range.start), chunk_of(range.last()) + 1);
  }
  Range span_of(std::int64_t chunk) const { return Range{chunk * step - shift, step}.overlap({0, size}); }
};

// The arithmetic between positions and chunks. Chunks that hold the same layers form a slab.
class ChunkGrid {
 public:
  struct LayerPlace {
    std::int64_t slab = 0;
    std::int64_t layer = 0;  // within the slab
    std::int64_t depth = 1;  // of the slab
  };

  // Throws std::invalid_argument unless the shapes agree, are positive and multiply without overflow.
  explicit ChunkGrid(VariableDescriptor descriptor);

  const VariableDescriptor& descriptor() const { return descriptor_; }
  std::int64_t element_size() const { return size_of(descriptor_.type); }
  std::int64_t layer_count() const { return layer_count_; }
  const GridAxis& rows() const { return rows_; }
  const GridAxis& columns() const { return columns_; }
  std::int64_t chunk_count() const { return chunk_count_; }
  // The largest chunk.
  const Box& chunk_box() const { return chunk_box_; }
  std::int64_t chunk_bytes() const { return chunk_box_.elements() * element_size(); }

  LayerPlace place_of(std::int64_t layer) const;
  std::int64_t index_of(std::int64_t slab, std::int64_t chunk_row, std::int64_t chunk_column) const {
    return (slab * chunk_rows_ + chunk_row) * chunk_columns_ + chunk_column;
  }
  ChunkRegion region_of(std::int64_t index) const;

 private:
  VariableDescriptor descriptor_;
  GridAxis rows_;
  GridAxis columns_;
  Box chunk_box_;
  std::int64_t chunk_rows_ = 0;
  std::int64_t chunk_columns_ = 0;
  std::int64_t layer_count_ = 1;
  std::int64_t chunk_count_ = 1;
};

}  // namespace rcache
