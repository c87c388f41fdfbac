#pragma once

#include <cmath>
#include <format>
#include <string>

#include "rcache/variable_descriptor.h"

// Figures as people are told them. Nothing here calls GDAL, which may have shut down when a report is written at exit.

namespace rcache {

inline std::string counted(std::int64_t count, const std::string& thing) {
  return std::to_string(count) + ' ' + thing + (count == 1 ? "" : "s");
}

// Such as "36x103x180".
inline std::string shape_text(const Extents& extents) {
  std::string text;
  for (const std::int64_t extent : extents) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return text;
}

inline std::string in_mebibytes(double bytes) {
  return std::format("{:.{}f} MiB", bytes / (1 << 20), bytes < (100 << 20) ? 2 : 0);
}

inline std::string in_seconds(double seconds) { return std::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 0); }

// The setting that has room for these chunks, and for their bookkeeping.
inline std::string limit_for(double bytes) {
  const double megabytes = std::ceil(bytes * 1.25 / (1 << 20)) + 1;
  return std::format("RCACHE_MEMORY_LIMIT={:.0f}MB", megabytes);
}

}  // namespace rcache
