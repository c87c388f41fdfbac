// Chooses how the variables of GDAL's netCDF and HDF5 drivers are read.

#include <algorithm>
#include <array>
#include <set>

#include "gdal_versions.h"
#include "sources/formats.h"
#include "sources/gdal_provider.h"
#include "sources/hdf5_provider.h"
#include "sources/netcdf_bands.h"
#include "sources/orientation_probe.h"

namespace rcache {
namespace {

using Storage = Hdf5Variable::Storage;

struct Library {
  std::int64_t cache_bytes;                 // for each variable
  std::int64_t largest_chunk_decoded_once;  // when the driver reads all of its layers
};

// What GDAL fetches at least. Going up through a larger chunk, as the netCDF driver does, would take many requests.
constexpr std::int64_t kDownloadBytes = 16 << 10;

// One of netCDF's blocks can straddle two chunks.
constexpr Library kNetcdf = {16 << 20, 8 << 20};
constexpr Library kHdf5 = {1 << 20, kHdf5ReadsBandsTogether ? std::numeric_limits<std::int64_t>::max() : 1 << 20};

bool is_classic_netcdf(RawFile& file) {
  std::array<char, 3> magic{};
  file.read(0, std::as_writable_bytes(std::span(magic)));
  return magic == std::array{'C', 'D', 'F'};
}

bool has_equal_axes(const Extents& shape) { return std::set(shape.begin(), shape.end()).size() < shape.size(); }

void inspect_netcdf(const std::shared_ptr<Hdf5Variable>& variable, RawFile& file, const SourceLayers& layers) {
  variable->unrepeatable = may_be_longitude(*layers.bands.front());
  std::optional<bool> upside_down;
  {
    if (is_classic_netcdf(file)) {
      variable->storage = Storage::kUnfiltered;
      variable->obstacle = "it is not stored in chunks";
      return;
    }
    if (!Hdf5Session::available()) return;
    Hdf5Session session(file);
    const Hdf5Id root = session.open();
    variable->path = find_netcdf_variable(root.get(), layers);
    const Hdf5Id dataset(H5Dopen2(root.get(), variable->path.c_str(), H5P_DEFAULT));
    if (!dataset.valid()) return;
    variable->inspect(dataset.get(), layers.in_blocks(1));
    if ((variable->storage != Storage::kFiltered && !layers.remote()) || variable->unrepeatable ||
        !variable->obstacle.empty())
      return;
    find_nodata_rule(dataset.get(), layers, *variable);
    if (!variable->obstacle.empty()) return;
    upside_down = orientation_from_coordinates(dataset.get(), layers);
  }
  if (!upside_down) upside_down = orientation_from_pixels(variable, layers);
  variable->upside_down = upside_down.value_or(false);
  if (!upside_down) variable->obstacle = "it is not certain whether the driver turns it upside down";
}

// The driver's names have underscores for spaces, in any case. Empty unless exactly one dataset matches.
std::string find_hdf5_dataset(hid_t file, const std::string& selector) {
  std::string path;
  const CPLStringList parts(CSLTokenizeString2(selector.c_str(), "/", 0));
  for (int i = 0; i < parts.size(); ++i) {
    const std::vector<std::string> links = find_links(file, path + '/', false, [&](const std::string& link) {
      return EQUAL(CPLString(link).replaceAll(' ', '_').c_str(), CPLString(parts[i]).replaceAll(' ', '_').c_str());
    });
    if (links.size() != 1) return {};
    path += '/' + links.front();
  }
  return path;
}

void inspect_hdf5(const std::shared_ptr<Hdf5Variable>& variable, RawFile& file, const SourceLayers& layers) {
  if (!Hdf5Session::available()) return;
  // For a file with one image, too, the driver describes the dataset by the image's own name.
  const std::string selector = DatasetName::parse(layers.file->dataset().GetDescription()).selector;
  Hdf5Session session(file);
  const Hdf5Id root = session.open();
  variable->path = find_hdf5_dataset(root.get(), selector);
  const Hdf5Id dataset(H5Dopen2(root.get(), variable->path.c_str(), H5P_DEFAULT));
  if (!dataset.valid()) return;
  variable->inspect(dataset.get(), layers.in_blocks(1));
  // HDF-EOS names its axes, and the driver follows their order.
  const Extents& shape = variable->stored.shape;
  if (shape.size() > 3 || layers.interleaved() || (variable->path.starts_with("/HDFEOS") && has_equal_axes(shape))) {
    variable->stored = {};
    variable->obstacle = "its axes may not be those of the bands";
  }
}

// GDAL's blocks, as deep as the stored chunks where the library then decodes each once.
VariableDescriptor chunks_through_driver(const Hdf5Variable& variable, const SourceLayers& layers,
                                         std::int64_t largest_chunk) {
  VariableDescriptor blocks = layers.in_blocks(layers.interleaved() ? std::ssize(layers.bands) : 1);
  if (variable.stored.shape.empty()) group_strips(blocks, layers.remote() ? kDownloadBytes : kStripGroupBytes);
  if (variable.stored.shape.empty() || ChunkGrid(variable.stored).chunk_bytes() > largest_chunk) return blocks;
  return variable.stored;
}

Route route_with(void (*inspect)(const std::shared_ptr<Hdf5Variable>&, RawFile&, const SourceLayers&),
                 const Library& library, const SourceLayers& layers, const Settings& settings) {
  Route route = Route::cached(layers);
  const DatasetName& name = layers.file->name();
  const auto variable = std::static_pointer_cast<Hdf5Variable>(route.product->notes(route.variable, [&] {
    auto found = std::make_shared<Hdf5Variable>();
    if (!route.shared || !name.stamp || !layers.path.stays_in_root()) return found;
    found->file = {name.path, *name.stamp};
    RawFile file(found->file);
    inspect(found, file, layers);
    file.require_unchanged();
    return found;
  }));
  if (variable->storage == Storage::kUnfiltered && !layers.remote()) return Route::through_source(kUncompressed);
  if (variable->unrepeatable) return Route::through_source("the driver may shift these longitudes");
  if (variable->storage == Storage::kUnknown) {
    // Its data could lie in another file.
    route.product = layers.file->private_product();
    route.shared = false;
    return through_driver(std::move(route), layers, chunks_through_driver(*variable, layers, 0),
                          GdalProvider::Access::kSerial, "its storage could not be inspected");
  }

  route.codec = variable->filter_names.empty() ? "none" : variable->filter_names;
  // The same for every name of the variable.
  if (!variable->path.empty()) route.variable = variable->path;
  if (!settings.direct_decode || !variable->obstacle.empty()) {
    return through_driver(std::move(route), layers,
                          chunks_through_driver(*variable, layers, library.largest_chunk_decoded_once),
                          GdalProvider::Access::kSerial,
                          settings.direct_decode ? variable->obstacle : kDirectDecodeIsOff, library.cache_bytes);
  }
  route.variable += "\ndirect";
  route.provider = std::make_unique<Hdf5Provider>(variable);
  route.direct = true;
  route.reason = route.codec;
  return route;
}

}  // namespace

Route route_netcdf(const SourceLayers& layers, const Settings& settings) {
  const std::optional<FileStamp>& stamp = layers.file->name().stamp;
  if (layers.file->may_show_older_version() ||
      (stamp && !layers.remote() && Hdf5Session::available() && library_differs_from_disk(*stamp))) {
    return Route::through_source("this process is writing to the file, or has an older version of it open");
  }
  Route route = route_with(inspect_netcdf, kNetcdf, layers, settings);
  route.shifts_fractional_windows = true;
  return route;
}

Route route_hdf5(const SourceLayers& layers, const Settings& settings) {
  return route_with(inspect_hdf5, kHdf5, layers, settings);
}

}  // namespace rcache
