#pragma once

#include <cmath>
#include <iomanip>
#include <sstream>
#include <string>

#include "rcache/variable_descriptor.h"

// Figures as people are told them.

namespace rcache {

// CPLSPrintf needs GDAL's storage for threads, which may be gone when a report is written at exit.
inline std::string with_decimals(double number, int decimals) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::fixed << std::setprecision(decimals) << number;
  return text.str();
}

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
  return with_decimals(bytes / (1 << 20), bytes < (100 << 20) ? 2 : 0) + " MiB";
}

inline std::string in_seconds(double seconds) { return with_decimals(seconds, seconds < 10 ? 2 : 0) + " s"; }

// The setting that has room for these chunks, and for their bookkeeping.
inline std::string limit_for(double bytes) {
  const double megabytes = std::ceil(bytes * 1.25 / (1 << 20)) + 1;
  return "RCACHE_MEMORY_LIMIT=" + with_decimals(megabytes, 0) + "MB";
}

}  // namespace rcache
