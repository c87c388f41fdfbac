#pragma once

#include <gdal_priv.h>

#include <mutex>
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

// GDAL takes a chunk that a server has refused for one that is absent. It shows the fill value without a word, and
// remembers that. This asks the server which it was. For any thread.
class ZarrChunkCheck {
 public:
  explicit ZarrChunkCheck(const ZarrLayout& layout);

  // The driver does not tell how the chunks' files are named, so that is learnt from one that exists.
  void note_present(const Extents& offsets);
  // Whether the chunk that the driver has just shown as all fill value is that.
  bool confirms_fill(const Extents& offsets);
  // Makes GDAL forget what it has been told of the chunk.
  void forget(const Extents& offsets);

 private:
  std::vector<std::string> possible_names(const Extents& offsets);

  std::mutex mutex_;                 // guards all below
  std::vector<ZarrLayout> namings_;  // the most usual first
  std::optional<Extents> present_;
};

}  // namespace rcache
