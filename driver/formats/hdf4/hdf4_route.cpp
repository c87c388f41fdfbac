#include "gdal_provider.h"

namespace rcache {

// The driver does not tell whether the data is compressed.
static Route route_hdf4(const SourceVariable& source, const RouteOptions& /*options*/) {
  VariableDescriptor descriptor = source.in_blocks(1);
  group_strips(descriptor);
  Route route = source.driver_shows_the_file() ? Route::cached(source) : Route::for_one_handle(source);
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, descriptor, GdalProvider::Access::kSerial, kOwnCodec);
}

const Format kHdf4Format = {.route = route_hdf4, .library_shares_file = Format::always};

}  // namespace rcache
