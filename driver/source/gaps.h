#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "source_variable.h"

namespace rcache {

// The chunks of a sparse image that lack blocks. A driver fills those with the nodata value, which an .aux.xml file can
// change, so such a chunk has a version for each value. Asking for the value makes the driver look for that file, so it
// waits until a gap has been met, as in stock GDAL. For any thread.
class Gaps {
 public:
  using Bands = std::span<GDALRasterBand* const>;
  // Gives the element that fills each band's gaps, or throws UseSourceDriver.
  using Rule = std::vector<std::byte> (*)(const SourceFile&, Bands);

  Gaps(const SourceVariable& source, Rule rule, ProductCache& product, const std::string& variable);

  // Only the request's own thread can ask the driver. Until it has, this throws UseSourceDriver on others.
  const std::vector<std::byte>& values();
  bool are_the_same_in(Bands twins) { return rule_(*source_.file, twins) == values(); }

  void note(std::int64_t chunk);
  // 0 for a chunk in which no handle has met a gap.
  std::uint64_t version_of(std::int64_t chunk);

 private:
  struct Notes;

  const SourceVariable& source_;
  const Rule rule_;
  const std::shared_ptr<Notes> notes_;
  std::mutex mutex_;
  std::optional<std::vector<std::byte>> values_;  // set once
};

}  // namespace rcache
