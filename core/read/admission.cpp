#include "admission.h"

#include <cstdlib>
#include <utility>

namespace rcache {

Box Admission::Parts::part_to_keep(const Box& largest, const Box& whole, const Box& needed) const {
  Box part = whole;
  double kept = 1;
  // Stretches start at multiples of their length, so they serve a reader that goes either way.
  const auto cut = [&](Range Box::*axis, double share) {
    if (share >= kept) return;
    const auto extent = static_cast<double>((largest.*axis).count);
    const Range& wanted = needed.*axis;
    const auto length =
        std::max(wanted.count, static_cast<std::int64_t>(extent * share / kept) / wanted.count * wanted.count);
    Range stretch{wanted.start / length * length, length};
    if (!stretch.contains(wanted)) stretch.start = wanted.start;
    part.*axis = stretch.overlap(whole.*axis);
    kept *= static_cast<double>(stretch.count) / extent;
  };
  if (!layers_first) cut(&Box::layers, std::min(share_for_read, share_for_pass));
  cut(&Box::rows, share_for_read);
  cut(&Box::columns, share_for_read);
  if (layers_first) cut(&Box::layers, share_for_read);
  return part;
}

// The source keeps the blocks that it reads, which serves better a reader who comes back for the rest.
bool Admission::reads_uncached(const ChunkGrid& grid, const Selection& selection) {
  const auto touched = [](const GridAxis& axis, const AxisSelection& picks) {
    return std::min(axis.chunks_of(picks.bounds()).count * axis.step, axis.size);
  };
  const std::int64_t elements = std::max(std::ssize(selection.layers), grid.chunk_box().layers.count) *
                                touched(grid.rows(), selection.rows) * touched(grid.columns(), selection.columns);
  return selection.elements() * grid.element_size() >= kSmallestUncachedRead && 2 * selection.elements() > elements;
}

// A lone row, or every twentieth, needs few of the strips in a chunk. The source decodes just those, until
// that has cost about as much as decoding them all would.
bool Admission::leaves_to_source(const VariableCache& variable, std::int64_t strip, const Selection& selection) {
  const ChunkGrid& grid = variable.grid();
  if (strip == 0 || rows_left_to_source_ > grid.rows().size / 4) return false;
  const Range rows = selection.rows.bounds();
  const bool jumps = std::abs(rows.start - std::exchange(previous_top_, rows.start)) > 2 * strip;
  const bool point = rows.count <= strip && jumps;
  const bool thinned = selection.rows.bounds().count >= 4 * strip * selection.rows.count();
  if ((!point && !thinned) || grid.chunk_bytes() * grid.rows().chunks() < kSmallVariable) return false;
  const std::int64_t slab = grid.place_of(selection.layers.front()).slab;
  if (variable.has(grid.index_of(slab, grid.rows().chunk_of(selection.rows[0]), 0))) return false;
  rows_left_to_source_ += std::max<std::int64_t>(
      1, (point ? 1 : selection.rows.count()) * strip * std::ssize(selection.layers) / grid.layer_count());
  return true;
}

}  // namespace rcache
