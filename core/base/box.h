#pragma once

#include <algorithm>
#include <cstdint>

namespace rcache {

// The indexes from `start` up to, but not including, `end()`.
struct Range {
  std::int64_t start = 0;
  std::int64_t count = 0;

  static constexpr Range between(std::int64_t start, std::int64_t end) { return {start, end - start}; }

  constexpr std::int64_t end() const { return start + count; }
  constexpr std::int64_t last() const { return end() - 1; }
  constexpr bool contains(const Range& other) const { return start <= other.start && other.end() <= end(); }
  constexpr Range overlap(const Range& other) const {
    return between(std::max(start, other.start), std::min(end(), other.end()));
  }
  constexpr Range hull(const Range& other) const {
    return between(std::min(start, other.start), std::max(end(), other.end()));
  }
  bool operator==(const Range&) const = default;
};

// A block of a variable or of a chunk. Its elements lie packed in memory, columns fastest.
struct Box {
  Range layers;
  Range rows;
  Range columns;

  constexpr std::int64_t elements() const { return layers.count * rows.count * columns.count; }
  constexpr bool contains(const Box& other) const {
    return layers.contains(other.layers) && rows.contains(other.rows) && columns.contains(other.columns);
  }
  constexpr bool meets(const Box& other) const {
    return layers.overlap(other.layers).count > 0 && rows.overlap(other.rows).count > 0 &&
           columns.overlap(other.columns).count > 0;
  }
  constexpr Box hull(const Box& other) const {
    return {layers.hull(other.layers), rows.hull(other.rows), columns.hull(other.columns)};
  }
  constexpr std::int64_t position_of(std::int64_t layer, std::int64_t row, std::int64_t column) const {
    return ((layer - layers.start) * rows.count + row - rows.start) * columns.count + column - columns.start;
  }
  bool operator==(const Box&) const = default;
};

constexpr std::int64_t divide_up(std::int64_t amount, std::int64_t unit) { return (amount + unit - 1) / unit; }

}  // namespace rcache
