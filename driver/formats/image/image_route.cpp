// WebP and JPEG XL, whose drivers decode the whole image for any pixel.

#include "gdal_provider.h"

namespace rcache {

static Route route_image(const SourceVariable& source, const RouteOptions& /*options*/) {
  return through_driver(Route::cached(source), source, source.whole(source.depth()), GdalProvider::Access::kSerial,
                        kOwnCodec);
}

// No header is kept: an open costs little beside a decode, and may print complaints that the plugin cannot hear.
const Format kImageFormat = {.route = route_image, .keeps_what_it_decodes = true};

}  // namespace rcache
