#include "sources/formats.h"

#include <algorithm>
#include <array>

#include "sources/gdal_provider.h"

namespace rcache {
namespace {

using Access = GdalProvider::Access;

constexpr const char* kOwnCodec = "only its driver decodes this format";

VariableDescriptor whole_layers(const SourceLayers& layers, std::int64_t depth) {
  VariableDescriptor descriptor = layers.in_blocks(depth);
  descriptor.chunk_shape = {depth, descriptor.shape[1], descriptor.shape[2]};
  return descriptor;
}

Route shifting(Route route) {
  route.shifts_fractional_windows = true;
  return route;
}

// A message holds one whole band.
Route route_grib(const SourceLayers& layers, const Settings& /*settings*/) {
  return shifting(through_driver(Route::cached(layers), layers, whole_layers(layers, 1), Access::kParallel, kOwnCodec));
}

Route route_jpeg2000(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, layers.in_blocks(std::ssize(layers.bands)), Access::kParallel,
                        kOwnCodec);
}

Route route_jpeg(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, stream_of(layers), Access::kStream, kOwnCodec);
}

// The driver inflates a whole image in one go several times faster than row by row.
Route route_png(const SourceLayers& layers, const Settings& settings) {
  const VariableDescriptor whole = whole_layers(layers, std::ssize(layers.bands));
  const bool fits = ChunkGrid(whole).chunk_bytes() < CacheManager::instance().statistics().memory_limit / 4;
  if (!layers.first_read_is_whole || !fits) return route_jpeg(layers, settings);
  return through_driver(Route::cached(layers), layers, whole, Access::kStream, kOwnCodec);
}

Route route_webp(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, whole_layers(layers, std::ssize(layers.bands)), Access::kSerial,
                        kOwnCodec);
}

// The driver does not tell whether the data is compressed.
Route route_hdf4(const SourceLayers& layers, const Settings& /*settings*/) {
  VariableDescriptor descriptor = layers.in_blocks(1);
  group_strips(descriptor, kStripGroupBytes);
  return shifting(through_driver(Route::cached(layers), layers, descriptor, Access::kSerial, kOwnCodec));
}

// The pixels of a large image lie in a spill file.
Route route_hfa(const SourceLayers& layers, const Settings& /*settings*/) {
  const auto compressed = [](GDALRasterBand* band) { return band->GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE"); };
  if (std::ranges::none_of(layers.bands, compressed) && !compressed(layers.file->dataset().GetRasterBand(1))) {
    return Route::through_source(kUncompressed);
  }
  return shifting(through_driver(Route::cached(layers, true), layers, layers.in_blocks(1), Access::kSerial, kOwnCodec));
}

// In the order in which GDAL asks them.
constexpr std::array kFormats = {
    Format{"GTiff", "COG", route_tiff, Format::Overviews::kIfBothSidesShrink},
    Format{"HFA", "", route_hfa},
    Format{"PNG", "", route_png},
    Format{"JPEG", "", route_jpeg},
    Format{"netCDF", "", route_netcdf},
    Format{"HDF4", "HDF4Image", route_hdf4},
    Format{"HDF4Image", "HDF4", route_hdf4},
    Format{"JP2OpenJPEG", "", route_jpeg2000, Format::Overviews::kIfEitherSideShrinks},
    Format{"GRIB", "", route_grib},
    Format{"WEBP", "", route_webp},
    Format{"HDF5", "HDF5Image", route_hdf5},
    Format{"HDF5Image", "HDF5", route_hdf5},
    Format{"Zarr", "", route_zarr},
};

}  // namespace

std::span<const Format> formats() { return kFormats; }

const Format* find_format(const char* driver) {
  const auto* const found = std::ranges::find_if(kFormats, [=](const Format& format) { return EQUAL(format.driver, driver); });
  return found == kFormats.end() ? nullptr : found;
}

Route find_route(const SourceLayers& layers, const Settings& settings) {
  Route route = layers.format->route(layers, settings);
  if (!route.provider) route.product.reset();
  return route;
}

}  // namespace rcache
