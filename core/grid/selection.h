#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "box.h"

namespace rcache {

// Rows or columns to read: every one of a range, or a list that never descends.
class AxisSelection {
 public:
  AxisSelection(std::int64_t start, std::int64_t count) : bounds_{start, count} {}
  explicit AxisSelection(const Range& range) : bounds_(range) {}
  explicit AxisSelection(std::span<const std::int64_t> picks)
      : bounds_(picks.empty() ? Range{} : Range::between(picks.front(), picks.back() + 1)), picks_(picks) {}

  const Range& bounds() const { return bounds_; }
  bool dense() const { return picks_.empty(); }
  std::span<const std::int64_t> picks() const { return picks_; }
  std::int64_t count() const { return dense() ? bounds_.count : std::ssize(picks_); }
  std::int64_t operator[](std::int64_t i) const {
    return dense() ? bounds_.start + i : picks_[static_cast<std::size_t>(i)];
  }

 private:
  Range bounds_;
  std::span<const std::int64_t> picks_;
};

struct Selection {
  std::span<const std::int64_t> layers;  // in any order, with repeats
  AxisSelection rows;
  AxisSelection columns;
  bool upside_down = false;  // row 0 is the variable's last

  std::int64_t elements() const { return std::ssize(layers) * rows.count() * columns.count(); }
  // Needs a layer.
  Box bounds() const {
    const auto [lowest, highest] = std::ranges::minmax(layers);
    return {Range::between(lowest, highest + 1), rows.bounds(), columns.bounds()};
  }
};

// Turns packed elements of the variable's type into the target's. Called on several threads at once.
class ElementConverter {
 public:
  virtual ~ElementConverter() = default;
  virtual void convert(const std::byte* from, std::byte* to, std::int64_t to_stride, std::int64_t count) const = 0;
};

// Where a selection goes. Strides are in bytes and may be negative.
struct Target {
  std::byte* data = nullptr;
  std::int64_t layer_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  const ElementConverter* converter = nullptr;  // none: the variable's own type

  static Target packed(void* data, std::int64_t element_size, std::int64_t rows, std::int64_t columns) {
    return {static_cast<std::byte*>(data), rows * columns * element_size, columns * element_size, element_size};
  }
};

}  // namespace rcache
