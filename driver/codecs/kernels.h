#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "rcache/variable_descriptor.h"

// The loops that touch every decoded byte. The compiler vectorises them, and the loader picks the version that
// suits the processor. Element sizes are 1, 2, 4 or 8 bytes unless said otherwise.

namespace rcache {

// Joins `count` elements whose bytes lie in planes `plane_stride` apart. A negative stride swaps the byte order.
void unshuffle(const std::byte* first_plane, std::int64_t plane_stride, std::int64_t size, std::int64_t count,
               std::byte* to);

void copy_swapped(const std::byte* from, std::int64_t size, std::int64_t count, std::byte* to);

// Copies every `step`th element, which may have 16 bytes too.
void copy_strided(const std::byte* from, std::int64_t step, std::int64_t size, std::int64_t count, std::byte* to);

// The same for elements stored as differences: writes the running sums, leaving out the first `skip`.
void sum_strided(const std::byte* from, std::int64_t step, std::int64_t size, std::int64_t skip, std::int64_t count,
                 std::byte* to);

// Undoes TIFF's floating-point predictor on a row of `count` elements, with `samples` to a pixel. It spoils `row`.
void undo_float_predictor(std::byte* row, std::int64_t samples, std::int64_t size, std::int64_t count, std::byte* to);

// Which values give way to the nodata value: NaN, and those below `lowest` or above `highest`.
struct NodataRule {
  ElementType type = ElementType::kUInt8;
  double nodata = 0;
  bool has_range = false;
  double lowest = 0;
  double highest = 0;
};
// Copies elements under the rule, whose numbers must fit the type.
void apply_nodata_rule(const NodataRule& rule, const std::byte* from, std::int64_t count, std::byte* to);

// HDF5's variant, over big-endian words.
std::uint32_t fletcher32(std::span<const std::byte> bytes);

// The Castagnoli checksum.
std::uint32_t crc32c(std::span<const std::byte> bytes);

// Calls `action` with a zero of that type, if it is a real one that a double can hold.
template <typename Action>
void with_type(ElementType type, const Action& action) {
  using enum ElementType;
  if (type == kUInt8) action(std::uint8_t{});
  if (type == kInt8) action(std::int8_t{});
  if (type == kUInt16) action(std::uint16_t{});
  if (type == kInt16) action(std::int16_t{});
  if (type == kUInt32) action(std::uint32_t{});
  if (type == kInt32) action(std::int32_t{});
  if (type == kFloat32) action(float{});
  if (type == kFloat64) action(double{});
}

}  // namespace rcache
