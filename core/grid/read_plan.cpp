#include "read_plan.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "kernel.h"

namespace rcache {
namespace {

void require_inside(const Range& range, std::int64_t size, const ChunkGrid& grid) {
  if (range.start < 0 || range.count < 0 || range.count > size - range.start) {
    throw std::out_of_range("variable " + grid.descriptor().name + ": the selection lies outside it");
  }
}

// A window's rows are short and far apart: a call to memcpy costs as much as each, and the processor does not
// foresee the next.
RCACHE_KERNEL void copy_rows(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
                             std::int64_t bytes, std::int64_t rows) {
  using Vector = std::uint8_t __attribute__((vector_size(32), aligned(1), may_alias));
  constexpr std::int64_t kVector = sizeof(Vector);
  constexpr std::int64_t kRowsAhead = 8;
  constexpr std::int64_t kLongRow = 4096;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* const source = from + row * from_stride;
    std::byte* const line = to + row * to_stride;
    if (bytes < kVector || bytes > kLongRow) {
      std::memcpy(line, source, static_cast<std::size_t>(bytes));
      continue;
    }
    const auto copy = [=](std::int64_t at) {
      *reinterpret_cast<Vector*>(line + at) = *reinterpret_cast<const Vector*>(source + at);
    };
    const std::byte* const ahead = source + (row + kRowsAhead < rows ? kRowsAhead * from_stride : 0);
    std::int64_t at = 0;
    for (; at + 2 * kVector <= bytes; at += 2 * kVector) {
      __builtin_prefetch(ahead + at);
      copy(at);
      copy(at + kVector);
    }
    __builtin_prefetch(ahead + bytes - 1);
    if (at + kVector < bytes) copy(at);
    copy(bytes - kVector);
  }
}

// Copies the selected columns of one row of a chunk.
template <std::size_t kSize>
class RowCopier {
 public:
  // `first_column` is the variable's column at which the chunk's rows start.
  RowCopier(const AxisSelection& columns, const Range& picks, std::int64_t first_column, const Target& target)
      : picks_(columns.dense() ? nullptr : columns.picks().data() + picks.start),
        skip_(columns.dense() ? columns[picks.start] - first_column : -first_column),
        count_(picks.count),
        stride_(target.column_stride),
        converter_(target.converter) {}

  void operator()(const std::byte* row, std::byte* to) const {
    if (picks_ != nullptr)
      return converter_ != nullptr ? gather_and_convert(row, to) : gather(row, 0, count_, to, stride_);
    const std::byte* const from = row + skip_ * kStep;
    if (converter_ != nullptr) return converter_->convert(from, to, stride_, count_);
    if (stride_ == kStep && count_ > 1) {
      std::memcpy(to, from, static_cast<std::size_t>(count_) * kSize);
      return;
    }
    const std::int64_t stride = stride_;
    for (std::int64_t i = 0, count = count_; i < count; ++i) std::memcpy(to + i * stride, from + i * kStep, kSize);
  }

 private:
  static constexpr auto kStep = static_cast<std::int64_t>(kSize);
  static constexpr std::int64_t kBatch = 256;

  void gather(const std::byte* row, std::int64_t first, std::int64_t count, std::byte* to, std::int64_t stride) const {
    const std::int64_t* const picks = picks_ + first;
    const std::int64_t skip = skip_;
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * stride, row + (picks[i] + skip) * kStep, kSize);
  }

  void gather_and_convert(const std::byte* row, std::byte* to) const {
    alignas(16) std::array<std::byte, kBatch * kSize> packed;
    for (std::int64_t first = 0; first < count_; first += kBatch) {
      const std::int64_t count = std::min(kBatch, count_ - first);
      gather(row, first, count, packed.data(), kStep);
      converter_->convert(packed.data(), to + first * stride_, stride_, count);
    }
  }

  const std::int64_t* picks_;
  std::int64_t skip_;
  std::int64_t count_;
  std::int64_t stride_;
  const ElementConverter* converter_;
};

}  // namespace

ReadPlan::ReadPlan(const ChunkGrid& grid, const Selection& selection, const Target& target,
                   std::pmr::memory_resource* memory)
    : grid_(grid),
      selection_(selection),
      target_(target),
      window_{{}, selection.rows.bounds(), selection.columns.bounds()},
      layer_picks_(memory),
      layer_runs_(memory),
      row_runs_(memory),
      column_runs_(memory) {
  split_layers();
  split(selection.rows, grid.rows(), selection.upside_down, row_runs_);
  split(selection.columns, grid.columns(), false, column_runs_);
}

void ReadPlan::split_layers() {
  layer_picks_.reserve(selection_.layers.size());
  for (const std::int64_t layer : selection_.layers) {
    require_inside({layer, 1}, grid_.layer_count(), grid_);
    window_.layers = layer_picks_.empty() ? Range{layer, 1} : window_.layers.hull({layer, 1});
    layer_picks_.push_back({grid_.place_of(layer), std::ssize(layer_picks_)});
  }
  const auto order = [](const LayerPick& pick) { return std::pair(pick.place.slab, pick.place.layer); };
  if (!std::ranges::is_sorted(layer_picks_, {}, order)) std::ranges::sort(layer_picks_, {}, order);
  std::int64_t number = 0;
  for (const auto& [place, position] : layer_picks_) {
    if (layer_runs_.empty() || layer_runs_.back().chunk != place.slab) {
      layer_runs_.push_back({place.slab, 0, place.depth, {number, 0}, {place.layer, 1}});
    }
    Run& run = layer_runs_.back();
    run.needed = Range::between(run.needed.start, place.layer + 1);
    run.reaches_end = run.needed.end() == run.extent;
    ++run.picks.count;
    ++number;
  }
}

void ReadPlan::split(const AxisSelection& selection, GridAxis axis, bool mirrored, std::pmr::vector<Run>& runs) const {
  if (mirrored) axis = axis.mirrored();
  const auto picks = selection.picks();
  if (!std::ranges::is_sorted(picks)) throw std::invalid_argument("selected rows and columns must not descend");
  require_inside(selection.bounds(), axis.size, grid_);
  for (std::int64_t first = 0; first < selection.count();) {
    const std::int64_t chunk = axis.chunk_of(selection[first]);
    const Range span = axis.span_of(chunk);
    const std::int64_t end = selection.dense() ? std::min(selection.count(), span.end() - selection[0])
                                               : std::ranges::lower_bound(picks, span.end()) - picks.begin();
    Run& run = runs.emplace_back(Run{chunk, span.start, span.count, Range::between(first, end),
                                     Range::between(selection[first] - span.start, selection[end - 1] + 1 - span.start),
                                     selection[end - 1] == span.last()});
    if (mirrored) {
      run.chunk = axis.chunks() - 1 - chunk;
      run.needed.start = span.count - run.needed.end();
    }
    first = end;
  }
}

ReadPlan::Piece ReadPlan::operator[](std::int64_t number) const {
  const auto place = static_cast<std::size_t>(number);
  const std::size_t line = place / column_runs_.size();
  return {layer_runs_[line / row_runs_.size()], row_runs_[line % row_runs_.size()],
          column_runs_[place % column_runs_.size()]};
}

std::int64_t ReadPlan::count_where_all(bool (*test)(const Run&)) const {
  return std::ranges::count_if(layer_runs_, test) * std::ranges::count_if(row_runs_, test) *
         std::ranges::count_if(column_runs_, test);
}

void ReadPlan::copy(const Piece& piece, const Chunk& chunk) const {
  const std::int64_t size = grid_.element_size();
  if (size == 1) return copy_as<1>(piece, chunk);
  if (size == 2) return copy_as<2>(piece, chunk);
  if (size == 4) return copy_as<4>(piece, chunk);
  size == 8 ? copy_as<8>(piece, chunk) : copy_as<16>(piece, chunk);
}

template <std::size_t kSize>
void ReadPlan::copy_as(const Piece& piece, const Chunk& chunk) const {
  // Locals, since every store through a byte pointer would otherwise reload them.
  const Box box = chunk.box;
  const Target target = target_;
  const AxisSelection selected_rows = selection_.rows;
  const Range rows = piece.rows.picks;
  // A selected row lies at row_step * row + row_base among those in memory.
  const std::int64_t row_step = selection_.upside_down ? -1 : 1;
  const std::int64_t row_base =
      (selection_.upside_down ? piece.rows.origin + piece.rows.extent - 1 : -piece.rows.origin) - box.rows.start;
  const std::int64_t row_bytes = box.columns.count * static_cast<std::int64_t>(kSize);
  const std::byte* const from = chunk.elements.data();
  std::byte* const to = target.data + piece.columns.picks.start * target.column_stride;
  const RowCopier<kSize> copy_row(selection_.columns, piece.columns.picks, piece.columns.origin + box.columns.start,
                                  target);
  const auto copy = [&](const LayerPick pick, std::int64_t row) {
    const std::int64_t line =
        (pick.place.layer - box.layers.start) * box.rows.count + row_step * selected_rows[row] + row_base;
    copy_row(from + line * row_bytes, to + pick.position * target.layer_stride + row * target.row_stride);
  };
  const auto layers = std::span(layer_picks_)
                          .subspan(static_cast<std::size_t>(piece.layers.picks.start),
                                   static_cast<std::size_t>(piece.layers.picks.count));
  if (selected_rows.dense() && selection_.columns.dense() && target.converter == nullptr &&
      std::cmp_equal(target.column_stride, kSize) && piece.columns.picks.count > 1) {
    for (const LayerPick pick : layers) {
      const std::int64_t first =
          box.position_of(pick.place.layer, box.rows.start + row_step * selected_rows[rows.start] + row_base,
                          piece.columns.needed.start);
      copy_rows(from + first * target.column_stride, row_step * row_bytes,
                to + pick.position * target.layer_stride + rows.start * target.row_stride, target.row_stride,
                piece.columns.picks.count * target.column_stride, rows.count);
    }
    return;
  }
  // Follow the target's order, so that each of its cache lines is fetched once.
  if (layers.size() > 1 && std::abs(target.layer_stride) < std::abs(target.row_stride)) {
    for (std::int64_t row = rows.start; row < rows.end(); ++row) {
      for (const LayerPick& pick : layers) copy(pick, row);
    }
  } else {
    for (const LayerPick pick : layers) {
      for (std::int64_t row = rows.start; row < rows.end(); ++row) copy(pick, row);
    }
  }
}

}  // namespace rcache
