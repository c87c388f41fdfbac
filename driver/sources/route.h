#pragma once

#include <gdal_priv.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "band_path.h"
#include "rcache/product_cache.h"
#include "source_file.h"
#include "sources/gaps.h"
#include "sources/kernels.h"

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
  CPLStringList late_option;            // the format's, as it was at the first request
  // For a format with such an option, and each band that has been read: whether the option was then as at the first
  // request. The driver keeps a band as it first decoded it.
  std::map<int, bool> read_as_at_first;

  // An item of the IMAGE_STRUCTURE domain, of the first band or else of its dataset. Empty if there is none.
  std::string structure(const char* name) const;
  // On a network or in an archive, where even uncompressed data is worth keeping.
  bool remote() const { return !file->name().on_disk(); }
  bool interleaved() const { return bands.size() > 1 && structure("INTERLEAVE") == "PIXEL"; }
  // With one of GDAL's blocks, `depth` bands deep, as the chunk.
  VariableDescriptor in_blocks(std::int64_t depth) const;
  // With the whole of `depth` bands as the chunk.
  VariableDescriptor whole(std::int64_t depth) const;
  // False if the driver's library may be showing what it remembers of an older file.
  bool driver_shows_the_file() const { return !file->library_view() || file->library_view()->is_current(); }
  bool driver_shows_an_older_file() const { return file->library_view() && file->library_view()->is_older(); }
  // The same bands in another handle on the file. Empty if it shows others.
  std::vector<GDALRasterBand*> twins_in(GDALDataset& other) const;
};

// Whether the band has a nodata value from an .aux.xml file.
bool nodata_from_sidecar(GDALRasterBand& band);

// How a variable is read.
struct Route {
  std::unique_ptr<CacheDataProvider> provider;  // none: every request goes to the source driver
  std::shared_ptr<ProductCache> product;        // none: nothing is kept
  SourceKey key;
  CPLStringList options_for_loads;  // through the source driver
  std::int64_t first_layer = 0;     // that the first band shows
  bool shared = false;              // with other handles
  bool direct = false;              // decoded by the plugin
  std::string reason;
  std::string codec;  // if the format has several

  // How the handle shows the values that are kept.
  bool upside_down = false;
  std::optional<NodataRule> nodata_rule;

  std::shared_ptr<Gaps> gaps;     // none if the driver fills none with the nodata value
  std::int64_t strip_rows = 0;    // if chunks are groups of strips that could each be decoded alone
  bool hidden_overviews = false;  // the source driver has some, unless it has real ones
  bool chunks_are_as_wide_as_blocks = true;
  bool reads_by_blocks = false;  // the source driver leaves every request to GDAL's general code

  const char* method() const { return direct ? "DIRECT" : "SOURCE_DRIVER"; }

  static Route through_source(std::string reason);
  // With the product and key that these layers have in every handle, or with private ones if that is unsafe.
  static Route cached(const SourceLayers& layers, bool depends_on_sidecars = false);
  static Route for_one_handle(const SourceLayers& layers);
};

// Below this, the source driver reads uncompressed data as fast as threads do.
constexpr std::int64_t kSmallestUncachedRead = std::int64_t{1} << 20;

constexpr const char* kOwnCodec = "only its driver decodes this format";
constexpr const char* kUncompressed = "uncompressed, so a cache has nothing to save";
constexpr const char* kInAnArchive = "it lies in an archive, where only one reader is quick";
constexpr const char* kDirectDecodeIsOff = "RCACHE_DIRECT_DECODE is off";

// Makes one chunk of as many full-width strips as fit in `bytes`.
void group_strips(VariableDescriptor& descriptor, std::int64_t bytes);

}  // namespace rcache
