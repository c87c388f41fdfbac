#include "gdal_provider.h"

namespace rcache {

// A message holds one whole band. The handle's source keeps only the last one, so even a file that has changed is
// better not left to it.
static Route route_grib(const SourceVariable& source, const RouteOptions& /*options*/) {
  Route route = Route::even_if_replaced(source);
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, source.whole(1), GdalProvider::Access::kParallel, kOwnCodec);
}

const Format kGribFormat = {.route = route_grib,
                            .options_read_at_open = "GRIB_ADJUST_LONGITUDE_RANGE GRIB_RESOURCE_DIR",
                            .option_read_late = "GRIB_NORMALIZE_UNITS=YES",
                            .index_ending = ".idx",
                            .decoding_may_change_nodata = true};

}  // namespace rcache
