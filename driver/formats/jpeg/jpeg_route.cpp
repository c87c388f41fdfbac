#include "gdal_provider.h"

namespace rcache {

static Route route_jpeg(const SourceVariable& source, const RouteOptions& /*options*/) {
  return through_driver(Route::cached(source), source, stream_of(source), GdalProvider::Access::kStream, kOwnCodec);
}

const Format kJpegFormat = {.route = route_jpeg,
                            .options_read_at_open = "GDAL_JPEG_TO_RGB=YES",
                            .option_read_late = "JPEG_MASK_BIT_ORDER=AUTO",
                            .sidecars = Format::Sidecars::kAtOpen};

}  // namespace rcache
