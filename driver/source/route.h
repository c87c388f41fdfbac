#pragma once

#include "gaps.h"
#include "kernels.h"
#include "source_variable.h"

namespace rcache {

// What a route is chosen for.
struct RouteOptions {
  bool direct_decode = true;
  int threads = 1;
  std::int64_t first_read_reaches = 0;  // the last row of the request at hand
};

// How a variable is read, and why.
struct Route {
  enum class Mode : std::uint8_t {
    kBypass,    // every request goes to the source driver
    kUncached,  // the provider reads large requests, and nothing is kept
    kCached,    // the provider's chunks are kept in the product, under the key
  };

  Mode mode = Mode::kBypass;
  std::string reason;
  std::unique_ptr<CacheDataProvider> provider;
  std::shared_ptr<ProductCache> product;
  SourceKey key;
  CPLStringList options_for_loads;  // through the source driver
  std::int64_t first_layer = 0;     // that the first band shows
  // For each request: a reason why it and all later ones are the source driver's, or none.
  const char* (*late_obstacle)() = nullptr;
  bool shared = false;  // with other handles
  bool direct = false;  // decoded by the plugin
  std::string codec;    // if the format has several

  // How the handle shows the values that are kept.
  bool upside_down = false;
  std::optional<NodataRule> nodata_rule;

  // Which conversions of an array to another type give what GDAL's own code gives. The driver does the others.
  enum class Conversions : std::uint8_t { kAll, kLossless, kNone };
  Conversions conversions = Conversions::kAll;

  std::shared_ptr<Gaps> gaps;     // none if the driver fills none with the nodata value
  bool groups_blocks = false;     // into chunks, where the source driver could decode each alone
  bool chunks_are_cheap = false;  // so that keeping one costs a real share of decoding it
  bool hidden_overviews = false;  // the source driver has some, unless it has real ones
  bool chunks_are_as_wide_as_blocks = true;
  bool reads_by_blocks = false;  // the source driver leaves every request to GDAL's general code

  const char* method() const { return direct ? "DIRECT" : "SOURCE_DRIVER"; }

  static Route bypass(std::string reason) { return {.reason = std::move(reason)}; }
  // With the product and key that the variable has in every handle, or with private ones if that is unsafe.
  static Route cached(const SourceVariable& source, bool depends_on_sidecars = false);
  static Route for_one_handle(const SourceVariable& source);
};

constexpr const char* kOwnCodec = "only its driver decodes this format";
constexpr const char* kUncompressed = "uncompressed, so a cache has nothing to save";
constexpr const char* kInAnArchive = "it lies in an archive, where only one reader is quick";
constexpr const char* kOutOfMemory = "there was not enough memory for the cache";
constexpr const char* kFailsSilently = "the driver does not tell when a download fails";
constexpr const char* kLostItsCredentials = "its credentials have changed since the open";
constexpr const char* kDirectDecodeIsOff = "RCACHE_DIRECT_DECODE is off";

// Of chunks that the plugin decodes. A deep one is costly to bands, whose readers come back for its other layers.
inline bool has_cheap_chunks(const SourceVariable& source, const VariableDescriptor& stored) {
  return source.array || ChunkGrid(stored).chunk_box().layers.count == 1;
}

// Makes one chunk of as many full-width strips as fit in `bytes`.
void group_strips(VariableDescriptor& descriptor, std::int64_t bytes = Admission::kStripGroupBytes);
// The same for tiles, if they are tiny.
void group_tiles(VariableDescriptor& descriptor);

}  // namespace rcache
