#include "gdal_provider.h"

namespace rcache {

// A message holds one whole band.
static Route route_grib(const SourceVariable& source, const RouteOptions& /*options*/) {
  Route route = Route::cached(source);
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, source.whole(1), GdalProvider::Access::kParallel, kOwnCodec);
}

const Format kGribFormat = {.route = route_grib,
                            .options_read_at_open = "GRIB_ADJUST_LONGITUDE_RANGE GRIB_RESOURCE_DIR",
                            .option_read_late = "GRIB_NORMALIZE_UNITS=YES",
                            .index_ending = ".idx",
                            .decoding_may_change_nodata = true,
                            .keeps_what_it_decodes = true};

}  // namespace rcache
