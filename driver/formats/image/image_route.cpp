// WebP and JPEG XL, whose drivers decode the whole image for any pixel.

#include "gdal_provider.h"

namespace rcache {

static Route route_image(const SourceVariable& source, const RouteOptions& /*options*/) {
  return through_driver(Route::cached(source), source, source.whole(source.depth()), GdalProvider::Access::kSerial,
                        kOwnCodec);
}

// Its driver decodes whatever its buffer holds after a download has failed.
static Route route_webp(const SourceVariable& source, const RouteOptions& options) {
  return source.file->has_seen_every_byte() ? route_image(source, options) : Route::bypass(kFailsSilently);
}

// No header is kept: an open costs little beside a decode, and may print complaints that the plugin cannot hear.
const Format kJpegXlFormat = {.route = route_image, .keeps_what_it_decodes = true};
const Format kWebpFormat = {
    .route = route_webp, .keeps_what_it_decodes = true, .downloads = Format::Downloads::kAreWatched};

}  // namespace rcache
