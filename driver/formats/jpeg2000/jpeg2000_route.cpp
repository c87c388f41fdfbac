#include "gdal_provider.h"

namespace rcache {

static Route route_jpeg2000(const SourceVariable& source, const RouteOptions& /*options*/) {
  Route route;
  try {
    route = Route::cached(source);
  } catch (const UseSourceDriver&) {
    route = Route::for_one_handle(source);  // the driver's own threads would open whatever file now has the name
  }
  return through_driver(std::move(route), source, source.in_blocks(source.depth()), GdalProvider::Access::kBlockByBlock,
                        kOwnCodec);
}

const Format kJpeg2000Format = {
    .route = route_jpeg2000,
    .options_read_at_open = "JP2OPENJPEG_PROMOTE_1BIT_ALPHA_AS_8BIT=YES USE_OPENJPEG_SINGLE_TILE_OPTIM=YES",
    .option_for_spares = "GDAL_GEOREF_SOURCES=PAM",  // libgeotiff prints its complaints at each open
    .opens_files_while_reading = true,
    .takes_over_gdals_file = true,
    .reads_vendors_files_at_open = true,
    .overviews = Format::Overviews::kIfEitherSideShrinks,
    .sidecars = Format::Sidecars::kAtOpen};

}  // namespace rcache
