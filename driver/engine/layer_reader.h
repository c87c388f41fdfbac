#pragma once

#include <span>

#include "pixel_converter.h"
#include "raster_request.h"
#include "variable_binding.h"

namespace rcache {

// Serves GDAL's requests on the bands of one variable.
class LayerReader : public VariableBinding {
 public:
  using VariableBinding::VariableBinding;

  // For bands whose source is lazy, once the first has been made.
  void show_as(GDALRasterBand& first) { source_.shown = &first; }

  // False if every request goes to the handle's own source, or past the cache.
  bool may_cache() { return aside_.is_waiting() || caches(); }
  // Whether a job on this window of bands, numbered from 1, should read through the cache.
  bool caches(const Range& rows, const Range& columns, std::span<const int> bands);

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
  // For a call on the handle's own source that has decoded these bands.
  void note_as_read(std::span<const int> bands) {
    if (is_recognised()) count_read_otherwise(bands);
  }
  // Whether some of these bands were first read under another value of the format's late option than the others.
  bool splits(std::span<const int> bands) { return count_read_otherwise(bands) % bands.size() != 0; }

 private:
  bool caches();
  // The same bands in a stand-in for the handle's source. Empty if there is none.
  std::vector<GDALRasterBand*> stand_in_bands();
  void hand_over();
  // None if the bands are not recognised, or do not hold it.
  std::optional<Box> window_of(const Range& rows, const Range& columns, std::span<const int> bands);
  bool stands_aside(const Range& rows, const Range& columns, std::span<const int> bands);
  std::size_t count_read_otherwise(std::span<const int> bands);
  std::optional<CPLErr> read_converted(const RasterRequest& request, const Selection& selection,
                                       PixelConverter::Runs runs);
};

}  // namespace rcache
