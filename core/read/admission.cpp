#include "admission.h"

#include <utility>

namespace rcache {
namespace {

// The positions in those chunks of an axis that hold the picks.
std::int64_t touched(const GridAxis& axis, const AxisSelection& picks) {
  return std::min(std::min(axis.chunks_of(picks.bounds()).count, picks.count()) * axis.step, axis.size);
}

std::int64_t block_area(const VariableDescriptor& blocks, const AxisSelection& rows, const AxisSelection& columns) {
  return touched({blocks.shape[1], blocks.chunk_shape[1]}, rows) *
         touched({blocks.shape[2], blocks.chunk_shape[2]}, columns);
}

}  // namespace

Box Admission::Parts::part_to_keep(const Box& largest, const Box& whole, const Box& needed) const {
  // A reader that jumps finds whole chunks as often as parts, and each read takes its hits before it evicts any.
  if (jumps && share_for_read > 0.5 && needed.layers == whole.layers) return whole;
  Box part = whole;
  double kept = 1;
  // Stretches start at multiples of their length, so they serve a reader that goes either way.
  const auto cut = [&](Range Box::* axis, double share) {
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
  const std::int64_t elements = std::max(std::ssize(selection.layers), grid.chunk_box().layers.count) *
                                touched(grid.rows(), selection.rows) * touched(grid.columns(), selection.columns);
  return selection.elements() * grid.element_size() >= kSmallestUncachedRead && 2 * selection.elements() > elements;
}

std::int64_t Admission::work_for(const VariableDescriptor& blocks, const Box& window) {
  constexpr double kVast = 1e18;
  const std::int64_t area = block_area(blocks, AxisSelection(window.rows), AxisSelection(window.columns));
  const std::int64_t bytes_each = window.layers.count * size_of(blocks.type);
  return static_cast<std::int64_t>(std::min(static_cast<double>(area) * static_cast<double>(bytes_each), kVast));
}

bool Admission::stays_aside(const Stake& stake, const VariableDescriptor& blocks, const Box& window) {
  const bool goes_back = asked_ && window.rows.start < asked_->rows.last();
  const bool again = asked_ && window.meets(*asked_);
  const bool returns_to_a_layer = asked_ && window.layers.overlap(asked_->layers).count > 0;
  const bool stays_on_one_layer =
      std::exchange(last_layers_, window.layers) == window.layers && window.layers.count == 1;
  asked_ = window.hull(asked_.value_or(window));
  if (stake.unit == Stake::Unit::kStream) return !goes_back;
  if (stake.unit == Stake::Unit::kLastLayer) return stays_on_one_layer || !returns_to_a_layer;
  if (stake.unit == Stake::Unit::kCostlyBlock)
    return !again && work_for(blocks, window) > work_for(blocks, {window.layers, {0, 1}, {0, 1}});
  const auto whole = [&](const Range& layers) {
    return work_for(blocks, {layers, {0, blocks.shape[1]}, {0, blocks.shape[2]}});
  };
  if (stake.unit == Stake::Unit::kLayer)
    return asked_->layers.count < kLayersWorthThreads && whole(asked_->layers) < stake.smallest_work;
  work_ = (whole({0, 1}) < stake.smallest_layer ? 0 : std::min(work_, kNever / 2)) + work_for(blocks, window);
  return work_ / (stake.is_cube() && blocks.shape[0] == 1 ? kFlatFactor : 1) < stake.smallest_work;
}

bool Admission::passes_through(const Selection& selection) {
  const Box window = selection.bounds();
  const bool again = passed_ && window.meets(*passed_);
  passed_ = window.hull(passed_.value_or(window));
  return !again && selection.rows.dense() && selection.columns.dense();
}

// A point, or every fifth row, needs few of the blocks in a chunk. The source decodes just those, until all handles
// together have had it decode as much as there is.
bool Admission::leaves_to_source(VariableCache& variable, const VariableDescriptor& blocks,
                                 const Selection& selection) {
  const ChunkGrid& grid = variable.grid();
  const bool sweeps = detector_.observe(selection.bounds()).along != Sweep::Along::kNothing;
  const std::int64_t area = block_area(blocks, selection.rows, selection.columns);
  if (sweeps || 2 * area >= touched(grid.rows(), selection.rows) * touched(grid.columns(), selection.columns))
    return false;
  const auto is_resident = [&](std::int64_t layer, std::int64_t row, std::int64_t column) {
    return variable.has(
        grid.index_of(grid.place_of(layer).slab, grid.rows().chunk_of(row), grid.columns().chunk_of(column)));
  };
  const Box window = selection.bounds();
  const std::int64_t elements = grid.layer_count() * grid.rows().size * grid.columns().size;
  if (elements <= kStripGroupBytes / grid.element_size() ||
      (is_resident(window.layers.start, window.rows.start, window.columns.start) &&
       is_resident(window.layers.last(), window.rows.last(), window.columns.last()))) {
    return false;
  }
  const std::int64_t layers = std::max(std::ssize(selection.layers), grid.chunk_box().layers.count);
  return variable.elements_left_to_source().fetch_add(area * layers) < elements;
}

}  // namespace rcache
