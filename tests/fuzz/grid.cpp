#include <optional>
#include <stdexcept>

#include "fuzzer.h"
#include "rcache/chunk_grid.h"

// Any shape is refused, or else each position lies in the chunk that the grid names for it.
void rcache::fuzz(FuzzInput input) {
  const auto any_size = [&] { return input.take<std::int64_t>() >> input.below(64); };
  VariableDescriptor descriptor{"", static_cast<ElementType>(input.below(16))};
  for (std::int64_t axis = input.below(6); axis > 0; --axis) {
    descriptor.shape.push_back(any_size());
    descriptor.chunk_shape.push_back(any_size());
  }
  std::optional<ChunkGrid> grid;
  try {
    grid.emplace(descriptor);
  } catch (const std::invalid_argument&) {
    return;
  }
  const auto within = [&](std::int64_t size) { return (input.take<std::int64_t>() & INT64_MAX) % size; };
  const std::int64_t layer = within(grid->layer_count());
  const std::int64_t row = within(grid->rows().size);
  const std::int64_t column = within(grid->columns().size);
  const GridAxis& rows = grid->rows();
  check(rows.mirrored().chunk_of(rows.size - 1 - row) == rows.chunks() - 1 - rows.chunk_of(row));
  const ChunkGrid::LayerPlace place = grid->place_of(layer);
  const std::int64_t index = grid->index_of(place.slab, grid->rows().chunk_of(row), grid->columns().chunk_of(column));
  check(index >= 0 && index < grid->chunk_count() && grid->chunk_bytes() > 0);
  if (place.depth > 10'000) return;  // a region lists its layers
  const ChunkRegion region = grid->region_of(index);
  check(region.rows().contains({row, 1}) && region.columns().contains({column, 1}));
  check(std::ssize(region.layers) == place.depth && region.layers[static_cast<std::size_t>(place.layer)] == layer);
  check(grid->chunk_box().contains(region.whole()));
}
