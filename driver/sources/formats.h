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
Route route_netcdf(const SourceLayers& layers, const Settings& settings);
Route route_hdf5(const SourceLayers& layers, const Settings& settings);
Route route_zarr(const SourceLayers& layers, const Settings& settings);

}  // namespace rcache
