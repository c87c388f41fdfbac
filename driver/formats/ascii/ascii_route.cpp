#include "gdal_provider.h"

namespace rcache {

// The driver finds a row by going through the text above it, once for each handle.
static Route route_ascii_grid(const SourceVariable& source, const RouteOptions& /*options*/) {
  Route route = Route::cached(source);
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, stream_of(source), GdalProvider::Access::kSerial, kOwnCodec);
}

const Format kAsciiGridFormat = {.route = route_ascii_grid, .options_read_at_open = "AAIGRID_DATATYPE"};

}  // namespace rcache
