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

// A message holds one whole band. An index file beside the source says which, and the driver does not list it.
Route route_grib(const SourceLayers& layers, const Settings& /*settings*/) {
  Route route = Route::cached(layers);
  if (const auto index = FileStamp::of(layers.file->name().path + ".idx")) {
    route.variable += index->text();
    route.shared &= layers.file->predates_open(*index);
    if (!route.shared) route.product = layers.file->private_product();
  }
  return shifting(through_driver(std::move(route), layers, whole_layers(layers, 1), Access::kParallel, kOwnCodec));
}

Route route_jpeg2000(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, layers.in_blocks(std::ssize(layers.bands)), Access::kParallel,
                        kOwnCodec);
}

Route route_jpeg(const SourceLayers& layers, const Settings& /*settings*/) {
  return through_driver(Route::cached(layers), layers, stream_of(layers), Access::kStream, kOwnCodec);
}

struct PngNotes final : ProductNotes {
  std::int64_t bytes() const override { return 64; }
  std::atomic<bool> read_whole = false;
};

// The driver inflates a whole 8-bit image in one go twice as fast as row by row. So it is one chunk from the first
// handle on that starts in the lower half, or that would have to go through cached rows again.
Route route_png(const SourceLayers& layers, const Settings& settings) {
  Route route = route_jpeg(layers, settings);
  const VariableDescriptor whole = whole_layers(layers, std::ssize(layers.bands));
  VariableCache& rows = route.product->variable(*route.provider, route.variable);
  if (whole.type != ElementType::kUInt8 || ChunkGrid(whole).chunk_bytes() > rows.room(*route.provider) / 4)
    return route;
  const auto notes = std::static_pointer_cast<PngNotes>(
      route.product->notes(route.variable, [] { return std::make_shared<PngNotes>(); }));
  if (!rows.has(rows.grid().rows().chunk_of(layers.first_read_reaches)) &&
      (rows.has(0) || 2 * layers.first_read_reaches >= whole.shape[1])) {
    notes->read_whole = true;
  }
  if (!notes->read_whole) return route;
  route.variable += " whole";
  return through_driver(std::move(route), layers, whole, Access::kStream, kOwnCodec);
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
  if (!layers.remote() && std::ranges::none_of(layers.bands, compressed) &&
      !compressed(layers.file->dataset().GetRasterBand(1))) {
    return Route::through_source(kUncompressed);
  }
  // A single block decodes faster than it is booked.
  constexpr std::int64_t kBlocksAcross = 4;
  VariableDescriptor descriptor = layers.in_blocks(1);
  descriptor.chunk_shape.back() *= kBlocksAcross;
  return shifting(through_driver(Route::cached(layers, true), layers, descriptor, Access::kParallel, kOwnCodec));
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
