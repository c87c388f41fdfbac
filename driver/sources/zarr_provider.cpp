// Zarr. Chunks are decoded in parallel by GDAL's own codecs, through its multidimensional API, which knows their
// depth. The variable is the whole array, so the datasets that show one slice each share its chunks.

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "gdal_versions.h"
#include "sources/formats.h"
#include "sources/gdal_provider.h"
#include "sources/quiet_errors.h"
#include "sources/zarr_layout.h"

namespace rcache {
namespace {

// A handle forgets which chunks it has checked once there are more than this.
constexpr std::size_t kMostVersions = 1 << 16;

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

GDALDatasetUniquePtr open_tree(const std::string& root, const CPLStringList& options) {
  constexpr std::array<const char*, 2> kDriver = {"Zarr", nullptr};
  // A server need not answer for a folder, and the prefix keeps GDAL from asking.
  const std::string name = place_of(root) == Place::kNetwork ? "ZARR:\"" + root + '"' : root;
  return GDALDatasetUniquePtr(
      GDALDataset::Open(name.c_str(), GDAL_OF_MULTIDIM_RASTER | GDAL_OF_INTERNAL, kDriver.data(), options.List()));
}

struct ZarrArray {
  GDALDatasetUniquePtr dataset;
  std::shared_ptr<GDALMDArray> array;
};

class ZarrProvider final : public DriverCaller {
 public:
  ZarrProvider(const SourceLayers& layers, ZarrLayout layout, std::string metadata_version)
      : DriverCaller(2 * ChunkGrid({{}, layers.in_blocks(1).type, layout.shape, layout.file_shape}).chunk_bytes()),
        bands_(layers.in_blocks(1)),
        type_(layers.bands.front()->GetRasterDataType()),
        options_(layers.file->request().options),
        file_(*layers.file),
        layout_(std::move(layout)),
        metadata_version_(std::move(metadata_version)),
        arrays_([this] { return open_array(); }) {}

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
    call_driver([&](const Verdict& verdict) {
      arrays_.with([&](const ZarrArray& opened) {
        verdict(opened.array->Read(&start[first], &count[first], nullptr, nullptr, type, target.data()));
      });
    });
    if (remote()) file_.require_unchanged();
    has_read_ = true;
  }

  // The first read looks for further files, and GDAL then remembers the answers for the other threads.
  int concurrency() const override { return remote() && !has_read_ ? 1 : most_handles(); }
  bool remote() const override { return !file_.name().on_disk(); }
  bool mostly_waits() const override { return place_of(layout_.root) == Place::kNetwork; }
  std::int64_t working_bytes(const ChunkGrid& grid) const override { return grid.chunk_bytes(); }

  // Each handle looks at a chunk's file once, before it reads the chunk or takes it from the cache.
  std::uint64_t chunk_version(const ChunkGrid& grid, std::int64_t index) override {
    if (remote()) return 0;
    const std::lock_guard lock(mutex_);
    if (const auto known = versions_.find(index); known != versions_.end()) return known->second;
    if (versions_.size() >= kMostVersions) {
      versions_.clear();
      arrays_.clear();  // each keeps the last chunk that it decoded
    }
    const std::optional<std::string> version = version_of({layout_.file_at(grid.region_of(index).offsets)});
    static std::atomic<std::uint64_t> unshared_versions = 0;
    return versions_[index] =
               version ? ChunkStore::Key::of(*version).low & ~kLocalVersion : ++unshared_versions | kLocalVersion;
  }

 private:
  std::unique_ptr<ZarrArray> open_array() const {
    auto opened = std::make_unique<ZarrArray>();
    const QuietErrors quiet;  // the handle's own open has reported the same
    opened->dataset = open_tree(layout_.root, options_);
    if (const auto root = opened->dataset ? opened->dataset->GetRootGroup() : nullptr) {
      const std::string path = layout_.folder.substr(layout_.root.size());
      const std::vector<std::string> names = path.empty() ? root->GetMDArrayNames() : std::vector<std::string>();
      opened->array = names.size() == 1 ? root->OpenMDArray(names.front()) : root->OpenMDArrayFromFullname(path);
    }
    if (!opened->array || version_of(layout_.metadata_files) != metadata_version_) {
      throw UseSourceDriver("the array cannot be opened again as it was", UseSourceDriver::For::kGood);
    }
    return opened;
  }

  const VariableDescriptor bands_;
  const GDALDataType type_;
  const CPLStringList options_;
  const SourceFile& file_;
  const ZarrLayout layout_;
  const std::string metadata_version_;
  HandlePool<std::unique_ptr<ZarrArray>> arrays_;
  std::atomic<bool> has_read_ = false;
  std::mutex mutex_;
  std::unordered_map<std::int64_t, std::uint64_t> versions_;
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
  const GDALDatasetUniquePtr tree = open_tree(file.name().path, file.request().options);
  const std::shared_ptr<GDALGroup> root = tree ? tree->GetRootGroup() : nullptr;
  return root ? ZarrLayout::find_in(*root, file.name()) : std::nullopt;
}

}  // namespace

Route route_zarr(const SourceLayers& layers, const Settings& /*settings*/) {
  SourceFile& file = *layers.file;
  // These options choose other axes for the bands.
  const bool plain = layers.path.stays_in_root() && file.request().options.FindName("DIM_X") < 0 &&
                     file.request().options.FindName("DIM_Y") < 0;
  std::optional<ZarrLayout> layout = plain ? layout_of(file) : std::nullopt;
  const auto first_layer = layout ? first_layer_in(*layout, layers.in_blocks(1)) : std::nullopt;
  const auto version = layout && first_layer ? version_of(layout->metadata_files) : std::nullopt;
  Route route;
  if (!layout || !first_layer || !version) {
    route.product = file.private_product();
    route.variable = "bands " + layers.path.text();
    return through_driver(std::move(route), layers, layers.in_blocks(1), GdalProvider::Access::kSerial,
                          "its chunk files could not be identified");
  }
  if (!layers.remote()) {
    if (layout->codec.empty()) return Route::through_source(kUncompressed);
    route.product = file.shared_product(layout->folder, *version);
  } else if (place_of(layout->root) == Place::kArchive) {
    // On a network, each chunk's version would cost a request that the driver does not make.
    route.product = file.shared_product();
  }
  route.shared = route.product != nullptr;
  if (!route.shared) route.product = file.private_product();
  route.variable = std::string("array\n") + GDALGetDataTypeName(layers.bands.front()->GetRasterDataType()) +
                   (layers.remote() ? layout->folder : "");
  route.first_layer = *first_layer;
  route.codec = layout->codec;
  route.reason = "GDAL's codecs decode it, in parallel";
  route.provider = std::make_unique<ZarrProvider>(layers, std::move(*layout), *version);
  return route;
}

}  // namespace rcache
