#include "gdal_provider.h"

namespace rcache {

// The driver does not tell whether the data is compressed, but the size of a file with one variable does.
static bool is_uncompressed(const SourceVariable& source) {
  const DatasetName& name = source.file->name();
  return name.prefix.empty() && name.stamp && source.path.stays_in_root() &&
         name.stamp->size >= ChunkGrid(source.whole(source.depth())).chunk_bytes();
}

static Route route_hdf4(const SourceVariable& source, const RouteOptions& /*options*/) {
  if (is_uncompressed(source) && !source.file->request().keeps_everything()) return Route::bypass(kUncompressed);
  VariableDescriptor descriptor = source.in_blocks(1);
  group_strips(descriptor);
  Route route = source.driver_shows_the_file() ? Route::cached(source) : Route::for_one_handle(source);
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, descriptor, GdalProvider::Access::kSerial, kOwnCodec);
}

const Format kHdf4Format = {.route = route_hdf4, .library_shares_file = Format::always};

}  // namespace rcache
