#pragma once

#include <array>

#include "source_variable.h"

namespace rcache {

// The last windows that the cache has served in the place of a source driver. What a driver makes of damage depends on
// what it has read before, so one that takes over reads these first.
class ServedWindows {
 public:
  void note(const Box& window) { windows_[count_++ % windows_.size()] = window; }
  void clear() { count_ = 0; }
  // Puts their blocks into GDAL's block cache, as far as that holds them, and forgets them. `blocks` describes `bands`.
  void hand_over_to(std::span<GDALRasterBand* const> bands, const VariableDescriptor& blocks);

 private:
  std::array<Box, 8> windows_;
  std::size_t count_ = 0;
};

}  // namespace rcache
