#include "zarr_driver_provider.h"

#include <algorithm>
#include <cstring>

#include "options.h"

namespace rcache {
namespace {

bool is_all_fill(const GDALMDArray& array, std::span<const std::byte> elements) {
  const std::size_t size = array.GetDataType().GetSize();
  const std::array<std::byte, 16> zero{};
  const void* const fill = array.GetRawNoDataValue();
  return std::memcmp(elements.data(), fill != nullptr ? fill : zero.data(), size) == 0 &&
         std::memcmp(elements.data(), elements.data() + size, elements.size() - size) == 0;
}

}  // namespace

ZarrFacts ZarrFacts::of(const GDALMDArray& array, ElementType element, GDALDataType type) {
  ZarrFacts facts{axes_of(array, element), type};
  if (const void* const fill = array.GetRawNoDataValue())
    std::memcpy(facts.fill_value.data(), fill, static_cast<std::size_t>(size_of(element)));
  const auto& axes = array.GetDimensions();
  for (std::size_t axis = 0; axes.size() > 1 && axis < axes.size(); ++axis) {
    const auto is = [&](const char* kind, const char* name) {
      return axes[axis]->GetType() == kind || EQUAL(axes[axis]->GetName().c_str(), name);
    };
    // The driver takes the axes that say they are horizontal, wherever they stand.
    facts.bands_show_the_last_axes &= (!is(GDAL_DIM_TYPE_HORIZONTAL_X, "X") || axis + 1 == axes.size()) &&
                                      (!is(GDAL_DIM_TYPE_HORIZONTAL_Y, "Y") || axis + 2 == axes.size());
  }
  return facts;
}

GDALDatasetUniquePtr open_zarr_tree(const std::string& root, const SourceFile& file) {
  const ImposedOptions as_at_open(file.version().options);
  constexpr std::array<const char*, 2> kZarrAlone = {"Zarr", nullptr};
  // A server need not answer for a folder, and the prefix keeps GDAL from asking.
  const std::string name = place_of(root) == Place::kNetwork ? "ZARR:\"" + root + '"' : root;
  return GDALDatasetUniquePtr(GDALDataset::Open(name.c_str(), GDAL_OF_MULTIDIM_RASTER | GDAL_OF_INTERNAL,
                                                kZarrAlone.data(), file.request().options.List()));
}

ZarrDriverProvider::ZarrDriverProvider(const Route& route, const SourceVariable& source, ZarrLayout layout,
                                       std::string metadata_version)
    : DriverCaller(route, source,
                   2 * ChunkGrid({{}, source.blocks.type, layout.shape, layout.file_shape}).chunk_bytes(), 0),
      layout_(std::move(layout)),
      metadata_version_(std::move(metadata_version)),
      handles_([this] { return open_array(); }),
      check_(layout_) {}

std::unique_ptr<ZarrDriverProvider::Handle> ZarrDriverProvider::open_array() const {
  auto opened = std::make_unique<Handle>();
  const QuietErrors quiet;  // the handle's own open has reported the same
  opened->dataset = open_zarr_tree(layout_.root, *source().file);
  if (const auto root = opened->dataset ? opened->dataset->GetRootGroup() : nullptr) {
    const std::string& path = layout_.array_name;
    const std::vector<std::string> names = path.empty() ? root->GetMDArrayNames() : std::vector<std::string>();
    opened->array = names.size() == 1 ? root->OpenMDArray(names.front()) : root->OpenMDArrayFromFullname(path);
  }
  if (!opened->array || opened->array->GetDataType() != GDALExtendedDataType::Create(source().type) ||
      metadata_version_of(layout_) != metadata_version_) {
    throw UseSourceDriver("the array cannot be opened again as it was", UseSourceDriver::Then::kStayThere);
  }
  return opened;
}

ZarrFacts ZarrDriverProvider::facts() {
  ZarrFacts facts;
  handles_.with(
      [&](const Handle& handle) { facts = ZarrFacts::of(*handle.array, source().blocks.type, source().type); });
  const auto lies_in_one_file = [](std::int64_t chunk, std::int64_t file) { return chunk > 0 && file % chunk == 0; };
  if (facts.stored.shape != layout_.shape ||
      !std::ranges::equal(facts.stored.chunk_shape, layout_.file_shape, lies_in_one_file)) {
    throw UseSourceDriver("its metadata files disagree");
  }
  return facts;
}

void ZarrDriverProvider::read_with(Handle& handle, const ChunkRegion& chunk, const ArrayBlock& block,
                                   std::span<std::byte> target) {
  const std::string path = layout_.file_at(chunk.offsets);
  const SourceKey::File file{path, remote() ? std::nullopt : FileStamp::of(path)};
  const std::uint64_t version = ZarrVersions::of(file.stamp, path);
  if (std::exchange(handle.last_index, chunk.index) == chunk.index && handle.last_version != version)
    handle = std::move(*open_array());
  handle.last_version = version;
  handle.last_index = chunk.index;
  require_clean([&] { return block.read(*handle.array, target); });
  if (!remote()) {
    versions_.note_loaded(chunk.index, version);
    // Pixels of an absent chunk show that its file has come and gone.
    if (!file.is_unchanged() || (!file.stamp && !is_all_fill(*handle.array, target)))
      throw UseSourceDriver("a chunk's file has changed while it was read");
  }
  if (!mostly_waits()) return;
  const bool is_fill = is_all_fill(*handle.array, target);
  if (!is_fill) check_.note_present(chunk.offsets);
  const bool is_missing = is_fill && check_.notes_as_missing(chunk);
  if (is_missing && server()->is_crowded() && !check_.server_lacks(chunk.offsets)) throw DriverTrouble();
  versions_.note_loaded(chunk.index, is_missing ? ZarrVersions::kAbsent : 0);
  if (is_missing) handle.last_version = ~version;  // so that it is not shown again from the array's own memory
}

std::uint64_t ZarrDriverProvider::chunk_version(const ChunkGrid& grid, std::int64_t index) {
  if (!remote()) return versions_.to_ask_for(grid, index);
  return on_owner_thread() && check_.is_still_missing(grid, index) ? ZarrVersions::kAbsent : 0;
}

void ZarrDriverProvider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                                   std::span<std::byte> target) {
  const std::optional<ArrayBlock> block = ArrayBlock::of(chunk, part);
  if (!block) return CacheDataProvider::read_part(grid, chunk, part, target);
  for (int attempt = 0;; ++attempt) {
    try {
      as_owner([&] { handles_.with([&](Handle& handle) { read_with(handle, chunk, *block, target); }); });
      has_read_ = true;
      return;
    } catch (const DriverTrouble&) {
      // If helpers may have provoked it, they leave, and the handle's thread asks again until they are long gone.
      if (!mostly_waits() || !server()->is_crowded()) throw;
      server()->note_refusal();
      check_.forget(chunk.offsets);
      if (!on_owner_thread()) throw;
      Server::pause(attempt);
    }
  }
}

}  // namespace rcache
