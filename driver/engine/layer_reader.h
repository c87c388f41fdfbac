#pragma once

#include <gdal_priv.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "format.h"
#include "pixel_converter.h"
#include "raster_request.h"
#include "settings.h"
#include "stand_aside.h"

namespace rcache {

// Serves GDAL's requests on the bands of one variable. It finds their route at the first one, so that a handle
// which reads no pixel costs next to nothing.
class LayerReader : Pinned {
 public:
  explicit LayerReader(SourceVariable source) : source_(std::move(source)) {}
  ~LayerReader() {
    if (aside_.has_left_all()) source_.file->request().meeting.note_no_gain();
  }

  const SourceVariable& source() const { return source_; }
  // False if every request goes to the handle's own source, or past the cache.
  bool may_cache() { return aside_.is_waiting() || caches(); }
  // Whether a job on this window of bands, numbered from 1, should read through the cache.
  bool caches(const Range& rows, const Range& columns, std::span<const int> bands);
  // Whether the handle's own source may have blocks in GDAL's cache that this would otherwise have kept.
  bool has_stood_aside() const { return aside_.has_left_any(); }

  // Whether a request that is not plain is the source driver's, because that resamples it in a way of its own.
  bool leaves_resampling_to_source(const RasterRequest& request, std::span<const int> bands);
  // Reads a plain or a nearest-neighbour request for bands numbered from 1. Gives nothing if it is the source
  // driver's to serve.
  std::optional<CPLErr> read(const RasterRequest& request, std::span<const int> bands, bool may_try_again = true);
  // Starts loading, unless the read shrinks and so may need few chunks. False if it is the source driver that should be
  // told.
  bool advise(const Range& rows, const Range& columns, std::span<const int> bands, bool shrinks);

  // The first band of a stand-in for the handle's source, if that is to serve these bands. Otherwise none.
  GDALRasterBand* stand_in_for(std::span<const int> bands);
  // Runs a call on the handle's own source that may read pixels there, of these bands if that is known.
  CPLErr on_own_source(const std::function<CPLErr()>& call, std::span<const int> bands = {});
  // Whether some of these bands were first read under another value of the format's late option than the others.
  bool splits(std::span<const int> bands) { return count_read_otherwise(bands) % bands.size() != 0; }

  // Adds the chunk shape, and how the variable is read and why.
  void describe(CPLStringList& items);

  // Lets go of the route and stops reading ahead. The next request looks at the file again.
  void reset();
  // After a flush, stock GDAL would read the file again: so must a handle whose file has changed.
  void flush();
  void use_source_driver(const std::string& reason);

 private:
  bool caches();
  // None if the bands are not recognised, or do not hold it.
  std::optional<Box> window_of(const Range& rows, const Range& columns, std::span<const int> bands);
  bool stands_aside(const Range& rows, const Range& columns, std::span<const int> bands);
  void begin();
  bool bind();
  void bind_to_route(const Settings& settings);
  void take(const Settings& settings);
  void heed(const UseSourceDriver& verdict);
  bool late_option_has_changed() const;
  std::size_t count_read_otherwise(std::span<const int> bands);
  std::optional<CPLErr> read_selection(const RasterRequest& request, const Selection& selection,
                                       PixelConverter::Runs runs);
  std::string accessor() const;
  void advise_on_budget();

  SourceVariable source_;
  std::unique_ptr<Route> route_;
  std::unique_ptr<VariableReader> reader_;  // after the route: it uses its provider
  std::unique_ptr<ChunkGrid> uncached_grid_;
  std::function<void(const Selection&)> trace_;
  int threads_ = 0;  // until the settings have been taken
  std::shared_ptr<ChunkStore> store_;
  bool has_read_ = false;
  std::int64_t first_read_reaches_ = 0;
  std::optional<bool> is_recognised_;  // from the first request on
  StandAside aside_{source_};
};

}  // namespace rcache
