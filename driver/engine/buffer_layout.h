#pragma once

#include <cstdint>
#include <cstdlib>
#include <limits>
#include <span>

namespace rcache {

// Whether each element has a place of its own in a caller's buffer, so that the order of copying does not matter, and
// the strides fit GDAL's conversions. Each axis has a count and a stride in bytes. The columns come last.
template <typename Axis>
bool is_a_plain_buffer(std::span<const Axis> axes, std::int64_t element_size) {
  const auto clears = [](const Axis& wider, const Axis& axis) {
    return std::abs(wider.stride) >= std::abs(axis.stride) * axis.count;
  };
  for (const Axis& axis : axes) {
    if (axis.count < 2) continue;
    if (std::abs(axis.stride) < element_size) return false;
    for (const Axis& other : std::span(axes.data(), &axis)) {
      if (other.count > 1 && !clears(axis, other) && !clears(other, axis)) return false;
    }
  }
  return std::abs(axes.back().stride) < std::numeric_limits<int>::max();
}

}  // namespace rcache
