#pragma once

#include <gdal_priv.h>

#include <memory>
#include <string>
#include <vector>

#include "band_path.h"
#include "rcache/product_cache.h"
#include "source_file.h"

namespace rcache {

struct Format;

// The source bands that form one variable: all of a dataset's, or a single one.
struct SourceLayers {
  SourceFile* file = nullptr;
  const Format* format = nullptr;
  std::string container;  // the overview or mask file that holds them; empty for the handle's own
  BandPath path;          // to the first
  std::vector<GDALRasterBand*> bands;
  std::int64_t first_read_reaches = 0;  // the last row of the request that the route is found for

  // An item of the IMAGE_STRUCTURE domain, of the first band or else of its dataset. Empty if there is none.
  std::string structure(const char* name) const;
  // On a network or in an archive, where even uncompressed data is worth keeping.
  bool remote() const { return !file->name().on_disk(); }
  bool interleaved() const { return bands.size() > 1 && structure("INTERLEAVE") == "PIXEL"; }
  // With one of GDAL's blocks, `depth` bands deep, as the chunk.
  VariableDescriptor in_blocks(std::int64_t depth) const;
};

class SourceProvider : public PartProvider {
 public:
  // Called on the thread that uses the handle, before each request.
  virtual void begin_request() {}
};

// How a variable is read.
struct Route {
  std::unique_ptr<SourceProvider> provider;  // none: every request goes to the source driver
  std::shared_ptr<ProductCache> product;     // none: nothing is kept
  std::string variable;                      // a label, then after a line break whatever else tells it from others
  std::int64_t first_layer = 0;              // that the first band shows
  bool shared = false;                       // with other handles
  bool direct = false;                       // decoded by the plugin
  std::string reason;
  std::string codec;  // if the format has several

  std::int64_t strip_rows = 0;  // if chunks are groups of strips that could each be decoded alone
  // What the source driver does with a request that is not plain.
  bool hidden_overviews = false;  // unless it has real ones
  bool shifts_fractional_windows = false;

  const char* method() const { return direct ? "DIRECT" : "SOURCE_DRIVER"; }

  static Route through_source(std::string reason);
  // With the product and variable that these layers have in every handle, or with private ones if that is unsafe.
  static Route cached(const SourceLayers& layers, bool depends_on_sidecars = false);
};

// Below this, the source driver reads uncompressed data as fast as threads do.
constexpr std::int64_t kSmallestUncachedRead = std::int64_t{1} << 20;

constexpr const char* kUncompressed = "uncompressed, so a cache has nothing to save";
constexpr const char* kInAnArchive = "it lies in an archive, where only one reader is quick";
constexpr const char* kDirectDecodeIsOff = "RCACHE_DIRECT_DECODE is off";

// Makes one chunk of as many full-width strips as fit in `bytes`.
void group_strips(VariableDescriptor& descriptor, std::int64_t bytes);

}  // namespace rcache
