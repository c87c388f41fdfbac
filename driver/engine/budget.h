#pragma once

#include <compare>
#include <cstdint>

#include "settings.h"

namespace rcache {

// The memory settings of the process. Threads can each have options of their own, but share one cache, so the largest
// budget counts among the living threads that have read.
struct Budget {
  std::int64_t limit = 0;
  bool exclusive = false;  // of what GDAL's block cache holds
  std::int64_t dispose_threshold = 0;

  // Takes this thread's settings into account. The cache is told of a change only, so that a value from the C API
  // stands until then.
  static void apply(const Settings& settings);
  // What the cache would have after apply().
  static Budget preview(const Settings& settings);

  auto operator<=>(const Budget&) const = default;
};

}  // namespace rcache
