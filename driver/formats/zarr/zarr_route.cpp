// Zarr. Chunks are decoded in parallel by GDAL's own codecs, through its multidimensional API, which knows their
// depth. The variable is the whole array, so the datasets that show one slice each share its chunks.

#include <algorithm>
#include <cstring>
#include <mutex>

#include "gdal_provider.h"
#include "gdal_versions.h"
#include "options.h"
#include "quiet_errors.h"
#include "zarr_layout.h"

namespace rcache {
namespace {

// None if a file is too new for later edits to show.
std::optional<std::string> version_of(const std::vector<std::string>& paths) {
  std::string version;
  for (const std::string& path : paths) {
    const std::optional<FileStamp> stamp = FileStamp::of(path);
    if (stamp && !stamp->settle()) return std::nullopt;
    version += stamp ? stamp->text() : "absent;";
  }
  return version;
}

GDALDatasetUniquePtr open_tree(const std::string& root, const SourceFile& file) {
  const ImposedOptions as_at_open(file.version().options);
  constexpr std::array<const char*, 2> kDriver = {"Zarr", nullptr};
  // A server need not answer for a folder, and the prefix keeps GDAL from asking.
  const std::string name = place_of(root) == Place::kNetwork ? "ZARR:\"" + root + '"' : root;
  return GDALDatasetUniquePtr(GDALDataset::Open(name.c_str(), GDAL_OF_MULTIDIM_RASTER | GDAL_OF_INTERNAL,
                                                kDriver.data(), file.request().options.List()));
}

struct ZarrArray {
  GDALDatasetUniquePtr dataset;
  std::shared_ptr<GDALMDArray> array;
  // The array keeps the last chunk that it has read.
  std::int64_t last_index = -1;
  std::uint64_t last_version = 0;
};

bool is_all_fill(const GDALMDArray& array, std::span<const std::byte> elements) {
  const std::size_t size = array.GetDataType().GetSize();
  const std::array<std::byte, 16> zero{};
  const void* const fill = array.GetRawNoDataValue();
  return std::memcmp(elements.data(), fill != nullptr ? fill : zero.data(), size) == 0 &&
         std::memcmp(elements.data(), elements.data() + size, elements.size() - size) == 0;
}

class ZarrProvider final : public DriverCaller {
 public:
  ZarrProvider(const Route& route, const SourceVariable& source, ZarrLayout layout, std::string metadata_version)
      : DriverCaller(route, source,
                     2 * ChunkGrid({{}, source.in_blocks(1).type, layout.shape, layout.file_shape}).chunk_bytes(), 0),
        bands_(source.in_blocks(1)),
        type_(source.type),
        file_(*source.file),
        layout_(std::move(layout)),
        metadata_version_(std::move(metadata_version)),
        arrays_([this] { return open_array(); }),
        check_(layout_) {}

  VariableDescriptor describe(const std::string& /*variable*/) override {
    VariableDescriptor descriptor{{}, bands_.type, {}, {}};
    if (layout_.one_row) descriptor.shape = descriptor.chunk_shape = {1};
    arrays_.with([&](const ZarrArray& opened) {
      const auto& axes = opened.array->GetDimensions();
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        const auto is = [&](const char* type, const char* name) {
          return axes[axis]->GetType() == type || EQUAL(axes[axis]->GetName().c_str(), name);
        };
        // The driver takes the axes that say they are horizontal, wherever they stand.
        if (axes.size() > 1 && ((is(GDAL_DIM_TYPE_HORIZONTAL_X, "X") && axis + 1 != axes.size()) ||
                                (is(GDAL_DIM_TYPE_HORIZONTAL_Y, "Y") && axis + 2 != axes.size()))) {
          throw UseSourceDriver("its axes are not those of the bands");
        }
        descriptor.shape.push_back(static_cast<std::int64_t>(axes[axis]->GetSize()));
        descriptor.chunk_shape.push_back(static_cast<std::int64_t>(opened.array->GetBlockSize()[axis]));
      }
    });
    const auto lies_in_one_file = [](std::int64_t chunk, std::int64_t file) { return chunk > 0 && file % chunk == 0; };
    if (descriptor.shape != layout_.shape ||
        !std::ranges::equal(descriptor.chunk_shape, layout_.file_shape, lies_in_one_file)) {
      throw UseSourceDriver("its metadata files disagree");
    }
    return descriptor;
  }

  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override {
    const std::size_t rank = chunk.shape.size();
    std::vector<GUInt64> start(chunk.offsets.begin(), chunk.offsets.end());
    std::vector<std::size_t> count(chunk.shape.begin(), chunk.shape.end());
    const auto cut = [&](std::size_t axis, const Range& range) {
      start[axis] += static_cast<GUInt64>(range.start);
      count[axis] = static_cast<std::size_t>(range.count);
    };
    cut(rank - 2, part.rows);
    cut(rank - 1, part.columns);
    if (rank == 3) cut(0, part.layers);
    if (rank > 3 && part.layers != chunk.whole().layers) {
      // Some of the layers of a 4D chunk do not form a block.
      return CacheDataProvider::read_part(grid, chunk, part, target);
    }
    const std::size_t first = layout_.one_row ? 1 : 0;
    const GDALExtendedDataType type = GDALExtendedDataType::Create(type_);
    const auto read = [&](ZarrArray& opened) {
      const std::uint64_t version = present_version(chunk.offsets);
      if (std::exchange(opened.last_index, chunk.index) == chunk.index && opened.last_version != version) {
        opened = std::move(*open_array());
      }
      opened.last_version = version;
      opened.last_index = chunk.index;
      require_clean(
          [&] { return opened.array->Read(&start[first], &count[first], nullptr, nullptr, type, target.data()); });
      if (!remote()) return require_version(chunk.offsets, version, !is_all_fill(*opened.array, target));
      if (!mostly_waits()) return;
      if (!is_all_fill(*opened.array, target)) return check_.note_present(chunk.offsets);
      if (server()->is_crowded() && !check_.confirms_fill(chunk.offsets)) throw DriverTrouble();
    };
    for (int attempt = 0;; ++attempt) {
      try {
        as_owner([&] { arrays_.with(read); });
        has_read_ = true;
        return;
      } catch (const DriverTrouble&) {
        // If helpers may have provoked it, they leave, and the handle's thread asks again.
        if (!mostly_waits() || !server()->is_crowded()) throw;
        server()->note_refusal();
        check_.forget(chunk.offsets);
        if (!on_owner_thread() || !Server::pause(attempt)) throw;
      }
    }
  }

  std::uint64_t confirm(const ChunkGrid& grid, std::int64_t index, std::uint64_t version) override {
    if (!remote()) require_version(grid.region_of(index).offsets, version, false);
    return DriverCaller::confirm(grid, index, version);
  }

  // The first read looks for further files, and GDAL then remembers the answers for the other threads.
  int concurrency() const override { return remote() && !has_read_ ? 1 : most_handles(); }
  bool mostly_waits() const override { return place_of(layout_.root) == Place::kNetwork; }
  std::int64_t working_bytes(const ChunkGrid& grid) const override { return grid.chunk_bytes(); }

  // As the driver does, each request goes to a chunk's file, unless that is the last one that it has gone to.
  std::uint64_t chunk_version(const ChunkGrid& grid, std::int64_t index) override {
    if (remote()) return 0;
    const std::lock_guard lock(mutex_);
    if (std::exchange(last_index_, index) != index) last_version_ = present_version(grid.region_of(index).offsets);
    return last_version_;
  }

 private:
  static constexpr std::uint64_t kAbsent = 1;

  // Each one is new while the file is too new for later edits to show.
  std::uint64_t present_version(const Extents& offsets) const {
    if (remote()) return 0;
    const std::optional<FileStamp> stamp = FileStamp::of(layout_.file_at(offsets));
    if (!stamp) return kAbsent;
    static std::atomic<std::uint64_t> unshared_versions = 0;
    return stamp->settle() ? ChunkStore::Key::of(stamp->text()).low & ~kLocalVersion
                           : ++unshared_versions | kLocalVersion;
  }

  // Pixels of an absent chunk show that its file has come and gone.
  void require_version(const Extents& offsets, std::uint64_t version, bool has_pixels) {
    if ((version & kLocalVersion) != 0 || (present_version(offsets) == version && (version != kAbsent || !has_pixels)))
      return;
    const std::lock_guard lock(mutex_);
    last_index_ = -1;
    throw UseSourceDriver("a chunk's file has changed while it was read");
  }

  std::unique_ptr<ZarrArray> open_array() const {
    auto opened = std::make_unique<ZarrArray>();
    const QuietErrors quiet;  // the handle's own open has reported the same
    opened->dataset = open_tree(layout_.root, file_);
    if (const auto root = opened->dataset ? opened->dataset->GetRootGroup() : nullptr) {
      const std::string& path = layout_.array_name;
      const std::vector<std::string> names = path.empty() ? root->GetMDArrayNames() : std::vector<std::string>();
      opened->array = names.size() == 1 ? root->OpenMDArray(names.front()) : root->OpenMDArrayFromFullname(path);
    }
    if (!opened->array || version_of(layout_.metadata_files) != metadata_version_) {
      throw UseSourceDriver("the array cannot be opened again as it was", UseSourceDriver::Then::kStayThere);
    }
    return opened;
  }

  const VariableDescriptor bands_;
  const GDALDataType type_;
  const SourceFile& file_;
  const ZarrLayout layout_;
  const std::string metadata_version_;
  HandlePool<std::unique_ptr<ZarrArray>> arrays_;
  std::atomic<bool> has_read_ = false;
  ZarrChunkCheck check_;
  std::mutex mutex_;  // guards the next two
  std::int64_t last_index_ = -1;
  std::uint64_t last_version_ = 0;
};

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

std::optional<ZarrLayout> layout_of(const SourceFile& file) {
  if (file.name().on_disk()) {
    const CPLStringList listed(file.dataset().GetFileList());
    return ZarrLayout::find(file.name(), listed.empty() ? "" : listed[0]);
  }
  const QuietErrors quiet;
  const GDALDatasetUniquePtr tree = open_tree(file.name().path, file);
  const std::shared_ptr<GDALGroup> root = tree ? tree->GetRootGroup() : nullptr;
  return root ? ZarrLayout::find_in(*root, file.name()) : std::nullopt;
}

Route route_zarr(const SourceVariable& source, const RouteOptions& /*options*/) {
  SourceFile& file = *source.file;
  // These options choose other axes for the bands.
  const bool plain = source.path.stays_in_root() && file.request().options.FindName("DIM_X") < 0 &&
                     file.request().options.FindName("DIM_Y") < 0;
  std::optional<ZarrLayout> layout = plain ? layout_of(file) : std::nullopt;
  const auto first_layer = layout ? first_layer_in(*layout, source.in_blocks(1)) : std::nullopt;
  const auto version = layout && first_layer ? version_of(layout->metadata_files) : std::nullopt;
  if (!layout || !first_layer || !version) {
    return through_driver(Route::for_one_handle(source), source, source.in_blocks(1), GdalProvider::Access::kSerial,
                          "its chunk files could not be identified");
  }
  if (!Admission::keeps(!layout->codec.empty(), source.slow_to_reach())) return Route::bypass(kUncompressed);
  Route route{.mode = Route::Mode::kCached};
  if (!source.slow_to_reach()) {
    route.product = file.shared_product(layout->folder, *version);
  } else if (place_of(layout->root) == Place::kArchive) {
    // On a network, each chunk's version would cost a request that the driver does not make.
    route.product = file.shared_product();
  }
  route.shared = route.product != nullptr;
  if (!route.shared) route.product = file.private_product();
  route.key = {.label = "array",
               .part = source.slow_to_reach() ? layout->folder : "",
               .decoder = GDALGetDataTypeName(source.type) + as_text(file.request().options)};
  if (route.shared && source.slow_to_reach()) route.key.files = file.files().value_or(std::vector<SourceKey::File>());
  route.first_layer = *first_layer;
  route.codec = layout->codec;
  route.reason = "GDAL's codecs decode it, in parallel";
  route.provider = std::make_unique<ZarrProvider>(route, source, std::move(*layout), *version);
  return route;
}

}  // namespace

const Format kZarrFormat = {route_zarr};

}  // namespace rcache
