// Chooses how Zarr arrays are read. The variable is the whole array, so the datasets that show one slice each share its
// chunks.

#include "gdal_identity.h"
#include "gdal_provider.h"
#include "old_sidecars.h"
#include "options.h"
#include "zarr_provider.h"

namespace rcache {
namespace {

// The driver refuses chunks of a few times this size, unless an option allows them.
constexpr std::int64_t kMostWorkingBytes = 448 * Admission::kMiB;

// The layer that the first band shows, if the bands are layers of this array.
std::optional<std::int64_t> first_layer_in(const ZarrLayout& layout, const VariableDescriptor& bands) {
  const std::size_t leading = layout.shape.size() - 2;
  if (layout.shape[leading] != bands.shape[1] || layout.shape[leading + 1] != bands.shape[2] ||
      (!layout.slice.empty() && layout.slice.size() != leading)) {
    return std::nullopt;
  }
  const std::int64_t layers = ChunkGrid({{}, bands.type, layout.shape, layout.file_shape}).layer_count();
  if (bands.shape[0] != (layout.slice.empty() ? layers : 1)) return std::nullopt;
  std::int64_t first = 0;
  for (std::size_t axis = 0; axis < layout.slice.size(); ++axis) {
    if (layout.slice[axis] < 0 || layout.slice[axis] >= layout.shape[axis]) return std::nullopt;
    first = first * layout.shape[axis] + layout.slice[axis];
  }
  return first;
}

std::optional<ZarrLayout> layout_of(const SourceVariable& source) {
  const SourceFile& file = *source.file;
  if (source.array) return ZarrLayout::of(*source.array, file.name());
  // These options choose other axes for the bands.
  const CPLStringList& options = file.request().options;
  if (!source.path.stays_in_root() || options.FindName("DIM_X") >= 0 || options.FindName("DIM_Y") >= 0)
    return std::nullopt;
  if (file.name().on_disk()) return ZarrLayout::find(file.name(), physical_file_of(file.dataset()));
  const QuietErrors quiet;
  const GDALDatasetUniquePtr tree = open_zarr_tree(file.name().path, file);
  const std::shared_ptr<GDALGroup> root = tree ? tree->GetRootGroup() : nullptr;
  return root ? ZarrLayout::find_in(*root, file.name()) : std::nullopt;
}

Route with_product_and_key(const SourceVariable& source, const ZarrLayout& layout, const std::string& version) {
  SourceFile& file = *source.file;
  Route route{.mode = Route::Mode::kCached};
  if (!source.slow_to_reach()) {
    route.product = file.shared_product(layout.folder, version);
  } else if (place_of(layout.root) == Place::kArchive) {
    // On a network, each chunk's version would cost a request that the driver does not make.
    route.product = file.shared_product();
  }
  route.shared = route.product != nullptr;
  if (!route.shared) route.product = file.private_product();
  route.key = {.label = "array",
               .part = source.slow_to_reach() ? layout.folder : "",
               .decoder = gdal_identity() + GDALGetDataTypeName(source.type) + as_text(file.request().options)};
  if (route.shared && source.slow_to_reach()) route.key.files = file.files().value_or(std::vector<SourceKey::File>());
  return route;
}

std::string obstacle_to_decoding(const ZarrNotes& notes, const ZarrLayout& layout) {
  const auto& [stored, type, fill_value, last_axes] = notes.facts;
  const ZarrCoding& coding = notes.coding;
  if (!coding.obstacle.empty()) return coding.obstacle;
  if (coding.element_size != size_of(stored.type) || (coding.chunks.big_endian && GDALDataTypeIsComplex(type) != 0))
    return kOtherType;
  if (!coding.shard_index && stored.chunk_shape != layout.file_shape) return "its metadata files disagree";
  double bytes = 7.0 / 4 * static_cast<double>(coding.element_size);
  for (const std::int64_t size : stored.chunk_shape) bytes *= static_cast<double>(size);
  return bytes > kMostWorkingBytes ? "its chunks are very large" : "";
}

// The array's metadata may have changed since the handle read it.
bool shows_the_same(const SourceVariable& source, const ZarrFacts& facts) {
  if (!source.array) return facts.bands_show_the_last_axes;
  return source.axes.shape == facts.stored.shape && source.axes.chunk_shape == facts.stored.chunk_shape &&
         ZarrFacts::of(*source.array, source.blocks.type, source.type).fill_value == facts.fill_value;
}

Route route_zarr(const SourceVariable& source, const RouteOptions& options) {
  constexpr const char* kUnidentified = "its chunk files could not be identified";
  if (source.file->has_lost_its_credentials(/*is_read_directly=*/false)) return Route::bypass(kLostItsCredentials);
  std::optional<ZarrLayout> layout = layout_of(source);
  const auto first_layer = layout ? first_layer_in(*layout, source.blocks) : std::nullopt;
  const auto version = layout && first_layer ? metadata_version_of(*layout) : std::nullopt;
  if (!layout || !first_layer || !version) {
    if (source.array) return Route::bypass(kUnidentified);
    return through_driver(Route::for_one_handle(source), source, source.in_blocks(1), GdalProvider::Access::kSerial,
                          kUnidentified);
  }
  if (!Admission::keeps(!layout->codec.empty(), source.slow_to_reach())) return Route::bypass(kUncompressed);
  Route route = with_product_and_key(source, *layout, *version);
  route.first_layer = *first_layer;
  route.codec = layout->codec;
  auto by_driver = std::make_unique<ZarrDriverProvider>(route, source, *layout, *version);
  const auto notes = route.product->notes<ZarrNotes>(route.key.text(), [&] {
    auto found = std::make_shared<ZarrNotes>();
    found->coding =
        source.slow_to_reach() ? ZarrCoding{.obstacle = "it does not lie on a disk"} : ZarrCoding::of(*layout);
    found->facts = by_driver->facts();
    if (metadata_version_of(*layout) != version) throw UseSourceDriver("its metadata has changed while it was read");
    return found;
  });
  if (!shows_the_same(source, notes->facts)) return Route::bypass("its axes are not those of the stored array");
  route.reason = options.direct_decode ? obstacle_to_decoding(*notes, *layout) : kDirectDecodeIsOff;
  if (!route.reason.empty()) {
    route.provider = std::move(by_driver);
    return route;
  }
  route.key.decoder.clear();
  route.key.part.assign(reinterpret_cast<const char*>(notes->facts.fill_value.data()), notes->facts.fill_value.size());
  route.key.part += GDALGetDataTypeName(source.type);
  route.provider = std::make_unique<ZarrProvider>(std::move(*layout), notes);
  route.direct = true;
  route.reason = route.codec;
  route.chunks_are_cheap = has_cheap_chunks(source, notes->facts.stored);
  return route;
}

}  // namespace

const Format kZarrFormat = {.route = route_zarr,
                            .opens_files_while_reading = true,
                            .has_a_file_for_each_chunk = true,
                            .arrays = {.are_wrapped = true, .keep_what_is_advised = true},
                            .stock = {Format::Stock::Blocks::kNone, 0, 120}};

}  // namespace rcache
