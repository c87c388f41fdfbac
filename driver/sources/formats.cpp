#include "sources/formats.h"

#include <algorithm>
#include <array>

#include "sources/gdal_provider.h"

namespace rcache {
namespace {

using Access = GdalProvider::Access;

Route by_blocks(Route route) {
  route.reads_by_blocks = true;
  return route;
}

// A message holds one whole band. The handle's source keeps only the last one, so even a file that has changed is
// better not left to it.
Route route_grib(const SourceLayers& layers, const Settings& /*settings*/) {
  const auto with = [&](Route route) {
    return by_blocks(through_driver(std::move(route), layers, layers.whole(1), Access::kParallel, kOwnCodec));
  };
  try {
    return with(Route::cached(layers));
  } catch (const UseSourceDriver&) {
    return with(Route::for_one_handle(layers));
  }
}

Route route_jpeg2000(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, layers.in_blocks(std::ssize(layers.bands)),
                        Access::kBlockByBlock, kOwnCodec);
}

Route route_jpeg(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, stream_of(layers), Access::kStream, kOwnCodec);
}

Route route_webp(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, layers.whole(std::ssize(layers.bands)), Access::kSerial,
                        kOwnCodec);
}

// The driver does not tell whether the data is compressed.
Route route_hdf4(const SourceLayers& layers, const Settings& /*settings*/) {
  VariableDescriptor descriptor = layers.in_blocks(1);
  group_strips(descriptor, kStripGroupBytes);
  return by_blocks(
      through_driver(layers.driver_shows_the_file() ? Route::cached(layers) : Route::for_one_handle(layers), layers,
                     descriptor, Access::kSerial, kOwnCodec));
}

// The pixels of a large image lie in a spill file.
Route route_hfa(const SourceLayers& layers, const Settings& /*settings*/) {
  const auto compressed = [](GDALRasterBand* band) { return band->GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE"); };
  if (!layers.remote() && std::ranges::none_of(layers.bands, compressed) &&
      !compressed(layers.file->dataset().GetRasterBand(1))) {
    return Route::through_source(kUncompressed);
  }
  // A single block decodes faster than it is booked.
  constexpr std::int64_t kBlocksAcross = 4;
  VariableDescriptor descriptor = layers.in_blocks(1);
  descriptor.chunk_shape.back() *= kBlocksAcross;
  Route route = Route::cached(layers, true);
  route.chunks_are_as_wide_as_blocks = false;
  return by_blocks(through_driver(std::move(route), layers, descriptor, Access::kParallel, kOwnCodec));
}

// In the order in which GDAL asks them.
constexpr std::array kFormats = {
    Format{.driver = "GTiff",
           .other_name = "COG",
           .route = route_tiff,
           .options_read_at_open =
               "CONVERT_YCBCR_TO_RGB GDAL_ENABLE_TIFF_SPLIT GDAL_TIFF_INTERNAL_MASK_TO_8BIT GTIFF_DIRECT_IO "
               "GTIFF_IGNORE_READ_ERRORS GTIFF_VIRTUAL_MEM_IO",
           .overviews = Format::Overviews::kIfBothSidesShrink},
    Format{"HFA", "", route_hfa},
    Format{"PNG", "", route_png, "GDAL_PNG_SINGLE_BLOCK GDAL_PNG_WHOLE_IMAGE_OPTIM"},
    Format{"JPEG", "", route_jpeg, "GDAL_JPEG_TO_RGB", "JPEG_MASK_BIT_ORDER=AUTO"},
    Format{.driver = "netCDF",
           .other_name = "",
           .route = route_netcdf,
           .options_read_at_open =
               "GDAL_NETCDF_BOTTOMUP GDAL_NETCDF_CENTERLONG_180 GDAL_NETCDF_IGNORE_EQUALLY_SPACED_XY_CHECK "
               "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS GDAL_NETCDF_VERIFY_DIMS",
           .library_shares_files = true},
    Format{.driver = "HDF4", .other_name = "HDF4Image", .route = route_hdf4, .library_shares_files = true},
    Format{.driver = "HDF4Image", .other_name = "HDF4", .route = route_hdf4, .library_shares_files = true},
    Format{.driver = "JP2OpenJPEG",
           .other_name = "",
           .route = route_jpeg2000,
           .options_read_at_open = "JP2OPENJPEG_PROMOTE_1BIT_ALPHA_AS_8BIT USE_OPENJPEG_SINGLE_TILE_OPTIM",
           .overviews = Format::Overviews::kIfEitherSideShrinks},
    Format{"GRIB", "", route_grib, "GRIB_ADJUST_LONGITUDE_RANGE GRIB_RESOURCE_DIR", "GRIB_NORMALIZE_UNITS=YES", ".idx",
           /*decoding_may_change_nodata=*/true},
    Format{"WEBP", "", route_webp},
    Format{"HDF5", "HDF5Image", route_hdf5},
    Format{"HDF5Image", "HDF5", route_hdf5},
    Format{"Zarr", "", route_zarr},
};

}  // namespace

std::span<const Format> formats() { return kFormats; }

const Format* find_format(const char* driver) {
  const auto* const found =
      std::ranges::find_if(kFormats, [=](const Format& format) { return EQUAL(format.driver, driver); });
  return found == kFormats.end() ? nullptr : found;
}

Route find_route(const SourceLayers& layers, const Settings& settings) {
  Route route = layers.format->route(layers, settings);
  if (!route.provider) route.product.reset();
  return route;
}

}  // namespace rcache
