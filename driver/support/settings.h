#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rcache/chunk_store.h"

namespace rcache {

constexpr const char* kAccessorOption = "RCACHE_ACCESSOR";

// The plugin's configuration options, as the calling thread sees them now.
struct Settings {
  std::optional<std::int64_t> memory_limit;  // none: GDAL's block cache size
  std::int64_t dispose_threshold = 0;
  int threads = 1;
  bool direct_decode = true;
  std::string drivers;  // as ",GTIFF,PNG,"; empty for all
  std::string report;
  std::string trace;
  std::string store;  // absolute; empty for none
  std::int64_t store_limit = 0;

  // Throws std::invalid_argument, naming the option and the forms that it accepts.
  static Settings read();

  bool allows(std::string_view driver) const;
  // None if it is off. All handles that name the same store share it.
  std::shared_ptr<ChunkStore> open_store() const;
  static bool any_store_is_open();
};

}  // namespace rcache
