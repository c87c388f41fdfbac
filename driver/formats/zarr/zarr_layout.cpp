#include "zarr_layout.h"

#include <cpl_json.h>
#include <cpl_string.h>

#include <algorithm>
#include <filesystem>

#include "quiet_errors.h"

namespace rcache {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestGroup = 32;

Extents extents_of(const CPLJSONArray& array) {
  Extents extents;
  for (int i = 0; i < array.Size(); ++i) extents.push_back(array[i].ToLong());
  return extents;
}

std::string compressors_among(const CPLJSONArray& codecs) {
  std::string names;
  for (int i = 0; i < codecs.Size(); ++i) {
    const std::string name = codecs[i].GetString("name");
    const std::string more =
        name == "sharding_indexed" ? compressors_among(codecs[i].GetArray("configuration/codecs")) : name;
    if (!more.empty() && more != "bytes" && more != "endian") names += (names.empty() ? "" : ", ") + more;
  }
  return names;
}

// None if the folder is not an array's.
std::optional<ZarrLayout> array_in(const fs::path& folder) {
  const bool version_2 = FileStamp::of(folder / ".zarray").has_value();
  const fs::path metadata = folder / (version_2 ? ".zarray" : "zarr.json");
  CPLJSONDocument document;
  const QuietErrors quiet;
  if (!FileStamp::of(metadata) || !document.Load(metadata)) return std::nullopt;
  const CPLJSONObject json = document.GetRoot();
  if (!json["shape"].IsValid()) return std::nullopt;

  ZarrLayout layout;
  layout.folder = folder;
  layout.version_2 = version_2;
  layout.shape = extents_of(json.GetArray("shape"));
  if (version_2) {
    layout.file_shape = extents_of(json.GetArray("chunks"));
    layout.separator = json.GetString("dimension_separator", ".");
    if (layout.separator.empty()) layout.separator = ".";
    if (json["compressor"].GetType() == CPLJSONObject::Type::Object)
      layout.codec = json.GetString("compressor/id", "?");
    return layout;
  }
  const std::string encoding = json.GetString("chunk_key_encoding/name");
  if (json.GetString("chunk_grid/name") == "regular" && (encoding == "default" || encoding == "v2") &&
      json.GetArray("storage_transformers").Size() == 0) {
    layout.file_shape = extents_of(json.GetArray("chunk_grid/configuration/chunk_shape"));
  }
  layout.separator = json.GetString("chunk_key_encoding/configuration/separator", encoding == "v2" ? "." : "/");
  layout.key_prefix = encoding == "v2" ? "" : "c" + layout.separator;
  layout.codec = compressors_among(json.GetArray("codecs"));
  return layout;
}

void collect_rasters(const fs::path& folder, int depth, std::vector<ZarrLayout>& found) {
  if (std::optional<ZarrLayout> array = array_in(folder)) {
    if (array->shape.size() >= 2 || depth == 0) found.push_back(std::move(*array));
    return;
  }
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (depth < kDeepestGroup && entry.is_directory(error)) collect_rasters(entry.path(), depth + 1, found);
  }
}

// The array's name, then the indexes of a slice.
CPLStringList fields_of(const DatasetName& name) {
  return CPLStringList(CSLTokenizeString2(name.selector.c_str(), ":", CSLT_HONOURSTRINGS));
}

// Adds the slice and a missing row axis, and tells whether the shapes are usable.
bool complete(ZarrLayout& layout, const CPLStringList& fields) {
  for (int i = 1; i < fields.size(); ++i) layout.slice.push_back(CPLAtoGIntBig(fields[i]));
  layout.one_row = layout.shape.size() == 1;
  if (layout.one_row) {
    layout.shape.insert(layout.shape.begin(), 1);
    layout.file_shape.insert(layout.file_shape.begin(), 1);
  }
  return layout.shape.size() >= 2 && layout.file_shape.size() == layout.shape.size() &&
         std::ranges::min(layout.file_shape) > 0;
}

void place_in(const fs::path& root, ZarrLayout& layout) {
  layout.root = root;
  const fs::path folder = layout.folder;
  layout.metadata_files = {folder / ".zarray",   folder / ".zattrs",
                           folder / "zarr.json", layout.description() + ".gmac",
                           root / ".zmetadata",  root / "zarr.json"};
}

// It names no files.
std::optional<ZarrLayout> as_gdal_tells(const GDALMDArray& array, const std::string& root,
                                        const CPLStringList& fields) {
  // The driver does not tell which file holds a chunk of a shard, so a refused one could not be told from an absent
  // one.
  const std::string_view codec = CSLFetchNameValueDef(array.GetStructuralInfo(), "COMPRESSOR", "");
  if (place_of(root) == Place::kNetwork && codec.contains("sharding_indexed")) return std::nullopt;
  ZarrLayout layout;
  layout.root = root;
  // The description of an array lies beside its chunks. One that is opened by its own folder has a name all the same.
  const fs::path description = array.GetFilename();
  layout.version_2 = description.filename() == ".zarray";
  layout.array_name = array.GetFullName();
  layout.folder = description.parent_path();
  for (const auto& axis : array.GetDimensions()) layout.shape.push_back(static_cast<std::int64_t>(axis->GetSize()));
  for (const GUInt64 size : array.GetBlockSize()) layout.file_shape.push_back(static_cast<std::int64_t>(size));
  return complete(layout, fields) ? std::optional(layout) : std::nullopt;
}

}  // namespace

std::optional<ZarrLayout> ZarrLayout::find(const DatasetName& name, const std::string& drivers_file) {
  std::error_code error;
  if (!fs::is_directory(name.path, error)) return std::nullopt;
  const fs::path root = (fs::path(name.path) / "x").parent_path();
  const CPLStringList fields = fields_of(name);
  std::vector<ZarrLayout> found;
  if (!fields.empty()) {
    // An array that is opened by its own folder goes by that folder's name.
    std::optional<ZarrLayout> array = array_in(root);
    if (!array) array = array_in(root / fs::path(fields[0]).relative_path());
    if (array) found.push_back(std::move(*array));
  } else {
    collect_rasters(root, 0, found);
  }
  if (found.size() != 1) return std::nullopt;
  ZarrLayout& layout = found.front();
  if (!complete(layout, fields) ||
      (!drivers_file.empty() && fs::is_regular_file(drivers_file, error) &&
       !fs::equivalent(fs::absolute(drivers_file, error).parent_path(), layout.folder, error))) {
    return std::nullopt;
  }
  place_in(root, layout);
  layout.array_name = layout.folder.substr(layout.root.size());
  return layout;
}

std::optional<ZarrLayout> ZarrLayout::find_in(GDALGroup& root, const DatasetName& name) {
  const CPLStringList fields = fields_of(name);
  std::vector<std::shared_ptr<GDALMDArray>> found;
  if (!fields.empty()) {
    found.push_back(root.OpenMDArrayFromFullname(fields[0]));
  } else if (root.GetGroupNames().empty()) {
    for (const std::string& array : root.GetMDArrayNames()) found.push_back(root.OpenMDArray(array));
  }
  std::erase_if(found, [](const auto& array) { return !array || array->GetDimensionCount() < 2; });
  return found.size() == 1 ? as_gdal_tells(*found.front(), name.path, fields) : std::nullopt;
}

std::optional<ZarrLayout> ZarrLayout::of(const GDALMDArray& array, const DatasetName& name) {
  if (!name.on_disk()) return as_gdal_tells(array, name.path, {});
  const fs::path root = (fs::path(name.path) / "x").parent_path();
  const fs::path description = root / fs::path(array.GetFilename()).lexically_relative(name.spelling);
  std::optional<ZarrLayout> layout = array_in(description.parent_path());
  if (!layout || layout->description() != description || !complete(*layout, {})) return std::nullopt;
  place_in(root, *layout);
  layout->array_name = array.GetFullName();
  return layout;
}

std::string ZarrLayout::file_at(const Extents& offsets) const {
  std::string path = folder + '/' + key_prefix;
  const std::size_t first = one_row ? 1 : 0;
  for (std::size_t axis = first; axis < offsets.size(); ++axis) {
    path += (axis == first ? "" : separator) + std::to_string(offsets[axis] / file_shape[axis]);
  }
  return path;
}

}  // namespace rcache
