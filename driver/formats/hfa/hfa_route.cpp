#include "gdal_provider.h"

namespace rcache {

// The pixels of a large image lie in a spill file.
static Route route_hfa(const SourceVariable& source, const RouteOptions& /*options*/) {
  const auto tells_so = [](GDALRasterBand* band) { return band->GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE"); };
  const bool compressed =
      std::ranges::any_of(source.bands(), tells_so) || tells_so(source.file->dataset().GetRasterBand(1));
  if (!Admission::keeps(compressed, source.slow_to_reach())) return Route::bypass(kUncompressed);
  // A single block decodes faster than it is booked.
  constexpr std::int64_t kBlocksAcross = 4;
  VariableDescriptor descriptor = source.in_blocks(1);
  descriptor.chunk_shape.back() *= kBlocksAcross;
  Route route = Route::cached(source, true);
  route.groups_blocks = true;
  route.chunks_are_as_wide_as_blocks = false;
  route.reads_by_blocks = true;
  return through_driver(std::move(route), source, descriptor, GdalProvider::Access::kParallel, kOwnCodec);
}

const Format kHfaFormat = {.route = route_hfa};

}  // namespace rcache
