// Chooses how the variables of GDAL's netCDF and HDF5 drivers are read.

#include <array>
#include <set>

#include "array_provider.h"
#include "gdal_provider.h"
#include "gdal_versions.h"
#include "hdf5_provider.h"
#include "netcdf_bands.h"
#include "rcache/fork_gate.h"

namespace rcache {
namespace {

using Storage = Hdf5Variable::Storage;

struct Library {
  std::int64_t cache_bytes;                 // for each variable
  std::int64_t largest_chunk_decoded_once;  // when the driver reads all of its layers
  bool converts = false;
};

// What GDAL fetches at least. Going up through a larger chunk, as the netCDF driver does, would take many requests.
constexpr std::int64_t kDownloadBytes = 16 << 10;

// Of libhdf5's filters, in hundredths of the time that the plugin takes.
constexpr int kSlownessOfZlib = 230;

// One of netCDF's blocks can straddle two chunks.
constexpr Library kNetcdf = {16 << 20, 8 << 20};
constexpr Library kHdf5 = {1 << 20, kHdf5ReadsBandsTogether ? std::numeric_limits<std::int64_t>::max() : 1 << 20, true};

bool is_classic_netcdf(RawFile& file) {
  std::array<char, 3> magic{};
  file.read(0, std::as_writable_bytes(std::span(magic)));
  return magic == std::array{'C', 'D', 'F'};
}

bool has_equal_axes(const Extents& shape) { return std::set(shape.begin(), shape.end()).size() < shape.size(); }

// One look at a handle's variable.
struct Inspection {
  const SourceVariable& source;
  ProductCache& product;
  RawFile& file;
  Hdf5View& view;

  // Fills in how it is stored. Invalid if there is no such variable.
  Hdf5Id open(const Hdf5Id& root, const std::string& path) const {
    Hdf5Id dataset(H5Dopen2(root.get(), path.c_str(), H5P_DEFAULT));
    if (!dataset.valid()) return dataset;
    view.variable = product.notes<Hdf5Variable>("storage of " + path, [&] {
      auto variable = std::make_shared<Hdf5Variable>(dataset.get(), path);
      file.require_unchanged();
      return variable;
    });
    const Hdf5Variable& variable = *view.variable;
    const VariableDescriptor bands = source.in_blocks(1);
    view.in_one_file = variable.storage != Storage::kUnknown;
    view.filtered = variable.storage == Storage::kFiltered;
    view.axes_are_the_bands = source.array ? variable.stored.shape == source.axes.shape : variable.has_shape_of(bands);
    view.obstacle = variable.obstacle;
    if (!view.obstacle.empty()) return dataset;
    // Drivers show some integers as bands of another sign, and leave their bits alone.
    const bool integers = !source.array && std::max(bands.type, variable.stored.type) <= ElementType::kInt64;
    if (integers ? size_of(bands.type) != size_of(variable.stored.type) : bands.type != variable.stored.type) {
      view.obstacle = kOtherType;
    }
    if (place_of(source.file->name().path) == Place::kArchive) view.obstacle = kInAnArchive;
    return dataset;
  }

  bool may_decode() const { return view.obstacle.empty() && view.axes_are_the_bands; }
};

void inspect_netcdf(const Inspection& inspection) {
  const auto& [source, product, file, view] = inspection;
  view.unrepeatable = !source.array && may_be_longitude(*source.shown);
  if (is_classic_netcdf(file)) {
    view.in_one_file = true;
    view.obstacle = "it is not stored in chunks";
    return;
  }
  if (!Hdf5Session::available(source.file->cache())) return;
  std::optional<bool> upside_down;
  {
    Hdf5Session session(file);
    const Hdf5Id root = session.open();
    const Hdf5Id dataset = inspection.open(root, find_netcdf_variable(root.get(), source));
    if (!dataset.valid() || !Admission::keeps(view.filtered, source.slow_to_reach()) || view.unrepeatable ||
        source.array)
      return;
    view.axes_are_the_bands = view.axes_are_the_bands && bands_come_first(dataset.get(), source);
    if (inspection.may_decode()) find_nodata_rule(dataset.get(), source, view);
    if (!inspection.may_decode()) return;
    upside_down = orientation_from_coordinates(dataset.get(), source);
  }
  LazySource* const header = source.lazy_level ? source.file->lazy_source() : nullptr;
  constexpr const char* kFinding = "is upside down";
  if (!upside_down && header != nullptr) upside_down = header->finding(kFinding);
  if (!upside_down) {
    upside_down = orientation_from_pixels(view, source);
    file.require_unchanged();
    if (upside_down && header != nullptr && source.driver_shows_the_file())
      header->keep_finding(kFinding, *upside_down);
  }
  view.upside_down = upside_down.value_or(false);
  if (!upside_down) view.obstacle = "it is not certain whether the driver turns it upside down";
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

void inspect_hdf5(const Inspection& inspection) {
  const auto& [source, product, file, view] = inspection;
  if (!Hdf5Session::available(source.file->cache())) return;
  Hdf5Session session(file);
  const Hdf5Id root = session.open();
  if (source.array) return static_cast<void>(inspection.open(root, source.array->GetFullName()));
  // For a file with one image, too, the driver describes the dataset by the image's own name.
  const std::string selector = DatasetName::parse(source.shown_root().GetDescription()).selector;
  if (!inspection.open(root, find_hdf5_dataset(root.get(), selector)).valid()) return;
  // HDF-EOS names its axes, and the driver follows their order.
  const Extents& shape = view.variable->stored.shape;
  // Pixels are interleaved where the bands come last, and from GDAL 3.13 on also where chunks are deep.
  const bool bands_may_come_last =
      source.interleaved() && std::ranges::count(shape, source.depth()) == std::ssize(shape);
  if (shape.size() > 3 || bands_may_come_last ||
      (view.variable->path.starts_with("/HDFEOS") && has_equal_axes(shape))) {
    view.axes_are_the_bands = false;
  }
}

// GDAL's blocks, as deep as the stored chunks where the library then decodes each once.
VariableDescriptor chunks_through_driver(const Hdf5View& view, const SourceVariable& source,
                                         std::int64_t largest_chunk) {
  VariableDescriptor blocks = source.in_blocks(source.interleaved() ? source.depth() : 1);
  if (!view.axes_are_the_bands) {
    group_strips(blocks, source.slow_to_reach() ? kDownloadBytes : Admission::kStripGroupBytes);
    return blocks;
  }
  VariableDescriptor stored = view.variable->stored;
  stored.type = blocks.type;
  return ChunkGrid(stored).chunk_bytes() > largest_chunk ? blocks : stored;
}

// A library may itself convert an array's elements to the buffer's type.
Route::Conversions conversions_of(const Library& library, const Route& route, const Hdf5Variable& variable) {
  using enum Route::Conversions;
  if (!library.converts) return kAll;
  return route.direct && !variable.big_endian ? kLossless : kNone;
}

// Nothing that a driver in doubt has said or decoded is shared.
Route route_with(void (*inspect)(const Inspection&), const Library& library, bool driver_in_doubt,
                 const SourceVariable& source, const RouteOptions& options) {
  Route route = Route::cached(source);
  const auto look = [&] {
    auto found = std::make_shared<Hdf5View>();
    if (!route.shared || !source.path.stays_in_root()) return found;
    const FileVersion version = source.file->version();
    RawFile file(version);
    inspect({source, *route.product, file, *found});
    file.require_unchanged();
    // The source may have been opened only now.
    if (!driver_in_doubt && !source.driver_shows_the_file()) throw UseSourceDriver("the driver may show an older file");
    return found;
  };
  auto view = route.product->notes<Hdf5View>(route.key.text(), [&] { return driver_in_doubt ? nullptr : look(); });
  if (!view) view = look();
  if (view->in_one_file && !Admission::keeps(view->filtered, source.slow_to_reach()))
    return Route::bypass(kUncompressed);
  if (view->unrepeatable) return Route::bypass("the driver may shift these longitudes");

  std::string obstacle = view->obstacle;
  if (obstacle.empty() && !view->axes_are_the_bands) obstacle = "its axes may not be those of the bands";
  if (!options.direct_decode) obstacle = kDirectDecodeIsOff;
  if (!view->in_one_file) obstacle = "its storage could not be inspected";
  if (!obstacle.empty() && driver_in_doubt && source.slow_to_reach() && !view->filtered) {
    return Route::bypass(kFailsSilently);
  }
  if (!obstacle.empty() && (driver_in_doubt || !view->in_one_file)) route = Route::for_one_handle(source);
  if (view->in_one_file) route.codec = view->filtered ? view->variable->filter_names : "none";
  // The same for every name of the variable.
  if (view->variable) route.key.label = view->variable->path;
  if (!obstacle.empty() && source.array) {
    if (!view->axes_are_the_bands || !view->variable->has_plain_type || !view->variable->library_has_its_filters ||
        view->variable->stored.type != source.blocks.type)
      return Route::bypass(obstacle);
    route.conversions = conversions_of(library, route, *view->variable);
    return array_through_driver(std::move(route), source, view->variable->stored, obstacle, library.cache_bytes);
  }
  if (!obstacle.empty()) {
    return through_driver(std::move(route), source,
                          chunks_through_driver(*view, source, library.largest_chunk_decoded_once),
                          GdalProvider::Access::kSerial, obstacle, view->in_one_file ? library.cache_bytes : 0);
  }
  route.key.decoder.clear();
  route.provider =
      std::make_unique<Hdf5Provider>(source.file->cache(), source.file->version(), view->variable, options.threads);
  route.direct = true;
  route.reason = route.codec;
  route.conversions = conversions_of(library, route, *view->variable);
  route.chunks_are_cheap = has_cheap_chunks(source, view->variable->stored);
  route.upside_down = view->upside_down;
  route.nodata_rule = view->nodata_rule;
  return route;
}

// For all of a file's subdatasets.
struct References final : ProductNotes {
  bool lead_elsewhere = true;
  std::int64_t bytes() const override { return 64; }
};

bool refers_to_other_files(const SourceFile& source, ProductCache& product) {
  const auto look = [&] {
    const ForkGate::Pass pass;
    auto found = std::make_shared<References>();
    const FileVersion version = source.version();
    RawFile file(version);
    if (is_classic_netcdf(file)) {
      found->lead_elsewhere = false;
    } else if (Hdf5Session::available(source.cache())) {
      Hdf5Session session(file);
      found->lead_elsewhere = has_anything_elsewhere(session.open().get());
    }
    file.require_unchanged();
    return found;
  };
  return product.notes<References>("references", look)->lead_elsewhere;
}

bool netcdf_may_show_another(const SourceFile& file) {
  return file.name().on_disk() && (LibraryView::would_be_older(file.name()) ||
                                   (Hdf5Session::available(file.cache()) && library_differs_from_disk(file.name())));
}

// Although a handle is open: so that shows a file which had this name before.
bool netcdf_has_not_opened(const SourceFile& file) {
  const DatasetName& name = file.name();
  return name.on_disk() && hdf5_is_private() && !(name.stamp && Holders::of(*name.stamp).any_is_a_library);
}

// On a network, the driver downloads on a thread of its own, and takes zeros for what fails there.
Route route_netcdf(const SourceVariable& source, const RouteOptions& options) {
  const SourceFile& file = *source.file;
  const bool current = source.driver_shows_the_file();
  if (!current && (netcdf_may_show_another(file) || netcdf_has_not_opened(file))) {
    return Route::bypass("this process is writing to the file, or has an older version of it open");
  }
  Route route = route_with(inspect_netcdf, kNetcdf, !current || crosses_network(file.name().path), source, options);
  route.reads_by_blocks = true;
  return route;
}

// The driver takes such a name for the first of a family of files. It then has libhdf5 open the file itself, and not
// through GDAL's virtual files, of which libhdf5 never takes two for the same.
bool may_begin_a_family(const DatasetName& name) {
  const std::string& path = name.spelling;
  return std::ranges::count(path, '0') == 1 || path.contains("0.h5") || path.contains("0.hdf5");
}

bool hdf5_may_show_another(const SourceFile& file) {
  return file.name().on_disk() && may_begin_a_family(file.name()) && LibraryView::would_be_older(file.name());
}

Route route_hdf5(const SourceVariable& source, const RouteOptions& options) {
  const LibraryView* const view = source.file->library_view();
  if (view != nullptr && view->is_older()) return Route::bypass("this process has an older version of the file open");
  return route_with(inspect_hdf5, kHdf5, /*driver_in_doubt=*/!source.driver_shows_the_file(), source, options);
}

}  // namespace

const Format kNetcdfFormat = {
    .route = route_netcdf,
    .options_read_at_open =
        "GDAL_NETCDF_BOTTOMUP GDAL_NETCDF_CENTERLONG_180=YES GDAL_NETCDF_IGNORE_EQUALLY_SPACED_XY_CHECK=NO "
        "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS=NO GDAL_NETCDF_VERIFY_DIMS=YES",
    .opens_files_while_reading = true,
    .sidecars = Format::Sidecars::kLateForOverviews,
    .library_shares_file = Format::always,
    .library_may_show_another = netcdf_may_show_another,
    .refers_to_other_files = refers_to_other_files,
    .arrays = {.are_wrapped = true,
               .repeat_on_a_step_of_zero = true,
               .keep_what_is_advised = true,
               .convert_what_is_advised_otherwise = true},
    .stock = {Format::Stock::Blocks::kSingleLayers, kNetcdf.cache_bytes, kSlownessOfZlib, true}};
const Format kHdf5Format = {
    .route = route_hdf5,
    .sidecars = Format::Sidecars::kLateForOverviews,
    .library_shares_file = may_begin_a_family,
    .library_may_show_another = hdf5_may_show_another,
    .refers_to_other_files = refers_to_other_files,
    .arrays = {.are_wrapped = true},
    .stock = {kHdf5ReadsBandsTogether ? Format::Stock::Blocks::kNone : Format::Stock::Blocks::kSingleLayers,
              kHdf5.cache_bytes, kSlownessOfZlib, true}};

}  // namespace rcache
