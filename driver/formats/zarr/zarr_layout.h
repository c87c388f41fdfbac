#pragma once

#include <gdal_priv.h>

#include <optional>
#include <string>
#include <vector>

#include "dataset_name.h"
#include "rcache/variable_descriptor.h"

namespace rcache {

// Where a Zarr array of version 2 or 3 keeps its chunks.
struct ZarrLayout {
  std::string root;                         // the folder that GDAL was asked to open
  std::string array_name;                   // within that; empty if it is that folder
  std::string folder;                       // the array's
  std::vector<std::int64_t> slice;          // the indexes on the leading axes that the dataset's name gives
  std::vector<std::string> metadata_files;  // that GDAL may consult; not all exist
  Extents shape;
  Extents file_shape;  // of a chunk, or of a shard
  std::string key_prefix;
  std::string separator;
  std::string codec;  // empty if it is not compressed, or not known
  bool version_2 = false;
  bool one_row = false;  // the array has one axis; the shapes here have a row axis before it

  // None unless the name leads to exactly one array, laid out in a known way. `drivers_file` is the metadata file
  // that the driver has read, if it tells.
  static std::optional<ZarrLayout> find(const DatasetName& name, const std::string& drivers_file);
  // The same through GDAL, for a tree on a network or in an archive. It names no files.
  static std::optional<ZarrLayout> find_in(GDALGroup& root, const DatasetName& name);
  // The same for an array that has been opened under that name, wherever it lies.
  static std::optional<ZarrLayout> of(const GDALMDArray& array, const DatasetName& name);

  // The array's own metadata file.
  std::string description() const { return folder + (version_2 ? "/.zarray" : "/zarr.json"); }
  // The file that holds the element at these offsets.
  std::string file_at(const Extents& offsets) const;
};

}  // namespace rcache
