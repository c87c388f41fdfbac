#pragma once

#include <functional>
#include <optional>

#include "source_file.h"

namespace rcache {

// Runs GDAL's general code, such as resampling or statistics, on one handle's wrappers. If the cache gives up on the
// way, the rest fails without a word, so that the source driver can do the whole call as it would without the plugin.
class Attempt : Pinned {
 public:
  using Call = std::function<CPLErr()>;

  explicit Attempt(const SourceFile& file) : file_(file) {}

  // Gives nothing if the call is the source driver's to do. Of calls that nest, that is the outermost.
  std::optional<CPLErr> run(const Call& call);
  // For whatever the cache has not served. Within an attempt that has been given up, it fails without making the call.
  CPLErr by_driver(const Call& call);

 private:
  const SourceFile& file_;
  std::optional<int> given_up_before_;  // while a call runs
  std::optional<QuietErrors> silence_;  // once it has been given up
  Messages unheard_;                    // from before that, until the driver has done the call
};

}  // namespace rcache
