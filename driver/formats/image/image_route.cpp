// WebP and JPEG XL, whose drivers decode the whole image for any pixel.

#include "gdal_provider.h"

namespace rcache {

static Route route_image(const SourceVariable& source, const RouteOptions& /*options*/) {
  return through_driver(Route::cached(source), source, source.whole(source.depth()), GdalProvider::Access::kSerial,
                        kOwnCodec);
}

const Format kImageFormat = {.route = route_image, .sidecars = Format::Sidecars::kAtOpen};

}  // namespace rcache
