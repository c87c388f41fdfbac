#include "gdal_provider.h"

namespace rcache {

static Route route_webp(const SourceVariable& source, const RouteOptions& /*options*/) {
  return through_driver(Route::cached(source), source, source.whole(source.depth()), GdalProvider::Access::kSerial,
                        kOwnCodec);
}

const Format kWebpFormat = {.route = route_webp};

}  // namespace rcache
