#pragma once

#include <optional>
#include <vector>

#include "driver_call.h"

namespace rcache {

// A part of a chunk, as GDAL's multidimensional API names it.
class ArrayBlock {
 public:
  // None where that is no block: some of the layers of a chunk with more than three axes.
  static std::optional<ArrayBlock> of(const ChunkRegion& chunk, const Box& part);
  // Packed, in the array's own type, and from the driver itself.
  bool read(const GDALMDArray& array, std::span<std::byte> target) const;

 private:
  std::vector<GUInt64> start_;
  std::vector<std::size_t> count_;
};

// Completes an array's route with a provider that reads the chunks of `descriptor` from the handle's own source.
Route array_through_driver(Route route, const SourceVariable& source, VariableDescriptor descriptor, std::string reason,
                           std::int64_t library_cache = 0);

}  // namespace rcache
