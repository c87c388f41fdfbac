#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rcache {

enum class ElementType : std::uint8_t {
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kUInt32,
  kInt32,
  kUInt64,
  kInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kComplexInt16,
  kComplexInt32,
  kComplexFloat16,
  kComplexFloat32,
  kComplexFloat64,
};

constexpr std::int64_t size_of(ElementType type) {
  using enum ElementType;
  if (type == kUInt8 || type == kInt8) return 1;
  if (type == kUInt16 || type == kInt16 || type == kFloat16) return 2;
  if (type == kUInt32 || type == kInt32 || type == kFloat32 || type == kComplexInt16 || type == kComplexFloat16)
    return 4;
  return type == kComplexFloat64 ? 16 : 8;
}

// One number per axis, slowest axis first.
using Extents = std::vector<std::int64_t>;

// How a variable is stored. The last two axes are rows and columns. Any axes before them are numbered together,
// in row-major order, as layers; a 2D variable has one layer.
struct VariableDescriptor {
  std::string name;
  ElementType type = ElementType::kUInt8;
  Extents shape;
  Extents chunk_shape;
};

}  // namespace rcache
