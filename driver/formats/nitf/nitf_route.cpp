#include "gdal_provider.h"

namespace rcache {

// The driver hands requests on to a JPEG or JPEG 2000 dataset inside the file, which has overviews of its own.
static Route route_nitf(const SourceVariable& source, const RouteOptions& /*options*/) {
  if (!source.path.stays_in_root()) return Route::bypass("it is an overview or a mask of an embedded image");
  if (source.structure("COMPRESSION").empty()) return Route::bypass(kUncompressed);
  Route route = Route::cached(source);
  if (source.blocks.chunk_shape[1] == 1)
    return through_driver(std::move(route), source, stream_of(source), GdalProvider::Access::kStream, kOwnCodec);
  return through_driver(std::move(route), source, source.in_blocks(source.depth()), GdalProvider::Access::kBlockByBlock,
                        kOwnCodec);
}

const Format kNitfFormat = {
    .route = route_nitf,
    .options_read_at_open =
        "GDAL_JPEG_TO_RGB=YES JP2OPENJPEG_PROMOTE_1BIT_ALPHA_AS_8BIT=YES NITF_OPEN_UNDERLYING_DS=YES "
        "NITF_SAR_AS_COMPLEX_TYPE=YES USE_OPENJPEG_SINGLE_TILE_OPTIM=YES",
    .opens_files_while_reading = true,
    .embeds_a_dataset = true};

}  // namespace rcache
