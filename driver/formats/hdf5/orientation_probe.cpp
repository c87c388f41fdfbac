#include <algorithm>
#include <cmath>
#include <vector>

#include "gdal_provider.h"
#include "hdf5_provider.h"
#include "netcdf_bands.h"
#include "quiet_errors.h"

namespace rcache {
namespace {

// A variable up to this size is searched throughout for a row that differs from its mirror image.
constexpr double kSmallVariableBytes = 16 << 20;
constexpr int kTriesInALargeOne = 12;

class Probe {
 public:
  Probe(const Hdf5View& view, const SourceVariable& source)
      : source_(source),
        variable_(*view.variable),
        rule_(view.nodata_rule),
        provider_(source.file->cache(), source.file->version(), view.variable, 1),
        grid_(provider_.describe({})) {}

  std::optional<bool> run() {
    const std::int64_t slabs = grid_.chunk_count() / grid_.rows().chunks() / grid_.columns().chunks();
    const std::int64_t half = grid_.rows().size / 2;
    if (static_cast<double>(grid_.chunk_count()) * static_cast<double>(grid_.chunk_bytes()) > kSmallVariableBytes) {
      for (int attempt = 0; attempt < kTriesInALargeOne && !asked_; ++attempt) {
        // Irrational strides spread the tries evenly. They start near the middle, where data is most likely.
        const auto spread = [&](double start, double stride, std::int64_t count) {
          return static_cast<std::int64_t>(std::fmod(start + attempt * stride, 1.0) * static_cast<double>(count));
        };
        compare(spread(0, 0.382, slabs), spread(0.7, 0.618, half), spread(0.5, 0.755, grid_.columns().chunks()), 1);
      }
      return answer_;
    }
    for (std::int64_t place = 0; place < slabs * grid_.columns().chunks() && !asked_; ++place) {
      for (std::int64_t row = 0; row < half && !asked_;) {
        row += compare(place / grid_.columns().chunks(), row, place % grid_.columns().chunks(), grid_.layer_count());
      }
    }
    // Either way gives the same if the variable is symmetric, or if its only chunk cannot be read.
    return !asked_ && (!met_damage_ || grid_.chunk_count() == 1) ? std::optional(false) : answer_;
  }

 private:
  // Compares as many rows from `row` on as lie in one chunk on both sides, and returns their number.
  std::int64_t compare(std::int64_t slab, std::int64_t row, std::int64_t chunk_column, std::int64_t most_layers) {
    const GridAxis& rows = grid_.rows();
    const std::int64_t mirror = rows.size - 1 - row;
    const ChunkRegion upper = grid_.region_of(grid_.index_of(slab, rows.chunk_of(row), chunk_column));
    const ChunkRegion lower = grid_.region_of(grid_.index_of(slab, rows.chunk_of(mirror), chunk_column));
    const std::int64_t count = std::min(upper.rows().end() - row, mirror + 1 - lower.rows().start);
    const Range layers{0, std::min(std::ssize(upper.layers), most_layers)};
    const Range columns = upper.whole().columns;
    const auto upright = read(upper, {layers, {row - upper.rows().start, count}, columns});
    const auto mirrored = read(lower, {layers, {mirror + 1 - count - lower.rows().start, count}, columns});
    if (upright.empty() || mirrored.empty()) return count;

    const auto line = [row_bytes = columns.count * grid_.element_size()](const auto& elements, std::int64_t number) {
      return std::span(elements.data() + number * row_bytes, static_cast<std::size_t>(row_bytes));
    };
    for (std::int64_t number = 0; number < layers.count * count && !asked_; ++number) {
      const auto as_stored = line(upright, number);
      const auto flipped = line(mirrored, number / count * count + count - 1 - number % count);
      if (std::ranges::equal(as_stored, flipped)) continue;
      asked_ = true;
      const auto band = static_cast<std::size_t>(upper.layers[static_cast<std::size_t>(number / count)]);
      if (source_.slow_to_reach()) download_for_driver(slab, row + number % count, chunk_column);
      std::vector<std::byte> shown(as_stored.size());
      const QuietErrors quiet;
      if (!read_and_forget(*source_.bands()[band], {row + number % count, 1}, upper.columns(), shown.data())) break;
      if (std::ranges::equal(shown, flipped)) answer_ = true;
      if (std::ranges::equal(shown, as_stored)) answer_ = false;
    }
    return count;
  }

  // The driver downloads on a thread that may lack the credentials, and keeps zeros for what fails there. So all that
  // it could need for this row, either way up, is put into GDAL's cache first: the chunks, and their index.
  void download_for_driver(std::int64_t slab, std::int64_t row, std::int64_t chunk_column) {
    variable_.forget_addresses();
    const GridAxis& rows = grid_.rows();
    const Range block = rows.span_of(rows.chunk_of(row));
    for (const std::int64_t stored : {row, rows.size - 1 - block.start, rows.size - 1 - block.last()})
      read(grid_.region_of(grid_.index_of(slab, rows.chunk_of(stored), chunk_column)), {{0, 1}, {0, 1}, {0, 1}});
  }

  // As the driver would show them. Empty for a damaged chunk, which the read that needs it will report.
  std::vector<std::byte> read(const ChunkRegion& chunk, const Box& part) {
    std::vector<std::byte> elements(static_cast<std::size_t>(part.elements() * grid_.element_size()));
    try {
      provider_.read_part(grid_, chunk, part, elements);
    } catch (const DamagedChunk&) {
      met_damage_ = true;
      return {};
    }
    if (!rule_) return elements;
    std::vector<std::byte> shown(elements.size());
    apply_nodata_rule(*rule_, elements.data(), part.elements(), shown.data());
    return shown;
  }

  const SourceVariable& source_;
  Hdf5Variable& variable_;
  const std::optional<NodataRule>& rule_;
  Hdf5Provider provider_;
  const ChunkGrid grid_;
  bool asked_ = false;  // the driver
  bool met_damage_ = false;
  std::optional<bool> answer_;
};

}  // namespace

std::optional<bool> orientation_from_pixels(const Hdf5View& view, const SourceVariable& source) {
  return Probe(view, source).run();
}

}  // namespace rcache
