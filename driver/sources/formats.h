#pragma once

#include <cstdint>
#include <span>

#include "raster_request.h"
#include "settings.h"
#include "sources/route.h"

namespace rcache {

// A source driver that the plugin wraps.
struct Format {
  // When the driver's dataset chooses one overview for all bands, before GDAL's own resampling gets the request.
  enum class Overviews : std::uint8_t { kLeftToGdal, kIfBothSidesShrink, kIfEitherSideShrinks };

  const char* driver;
  const char* other_name;  // by which RCACHE_DRIVERS may list it
  Route (*route)(const SourceLayers&, const Settings&);
  // The configuration options that can change pixels. Spaces separate the names. Handles that differ in them share
  // none of the chunks that the driver decodes.
  const char* options_read_at_open = "";
  const char* option_read_late = "";        // when a band is first decoded; as NAME=DEFAULT
  const char* index_ending = "";            // of a file that the driver reads at the open, and does not list
  bool decoding_may_change_nodata = false;  // needs a late option
  bool library_shares_files = false;        // see LibraryView
  Overviews overviews = Overviews::kLeftToGdal;

  bool picks_overview_for_all_bands(const RasterRequest& request) const {
    return overviews == Overviews::kIfEitherSideShrinks ||
           (overviews == Overviews::kIfBothSidesShrink && request.width < request.columns.count &&
            request.height < request.rows.count);
  }
};

std::span<const Format> formats();
// None for a driver that is not wrapped.
const Format* find_format(const char* driver);
// May throw UseSourceDriver.
Route find_route(const SourceLayers& layers, const Settings& settings);

Route route_tiff(const SourceLayers& layers, const Settings& settings);
Route route_png(const SourceLayers& layers, const Settings& settings);
Route route_netcdf(const SourceLayers& layers, const Settings& settings);
Route route_hdf5(const SourceLayers& layers, const Settings& settings);
Route route_zarr(const SourceLayers& layers, const Settings& settings);

}  // namespace rcache
