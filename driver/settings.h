#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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
  // Passes on to the process's cache what has changed since the last call, so that a value set through the C API
  // stands until then. Raises the warning that the store may have.
  void apply() const;
};

// Every option in force whose name suggests that it could change a wrapped format's pixels or CRS, with its value.
std::string decoding_options();

}  // namespace rcache
