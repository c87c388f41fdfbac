#pragma once

#include "band_path.h"
#include "source_file.h"

namespace rcache {

// One variable of a source, as its format gets to know it: all of a dataset's bands, a single one, or an array.
struct SourceVariable {
  SourceFile* file = nullptr;
  const Format* format = nullptr;
  std::string container;  // the overview or mask file that holds them; empty for the handle's own
  BandPath path;          // to the first
  // The first band, for its getters: the source's own, or a wrapper that may know without the source. Or else
  GDALRasterBand* shown = nullptr;
  int band_count = 1;
  std::optional<int> lazy_level;       // of a dataset in the file's LazySource
  std::shared_ptr<GDALMDArray> array;  // which is read as it is stored
  CPLStringList late_option;           // the format's, as it was at the first request
  // For a format with such an option, and each band that has been read: whether the option was then as at the first
  // request. The driver keeps a band as it first decoded it.
  std::map<int, bool> read_as_at_first;
  bool own_source_read_otherwise = false;  // so that only spare handles still decode as at first
  VariableDescriptor blocks;               // layers, rows and columns, with one of GDAL's blocks as the chunk
  VariableDescriptor axes;                 // an array's own, with a row axis before a single one
  GDALDataType type = GDT_Unknown;
  // Each is worked out once, on the handle's own thread.
  mutable std::vector<GDALRasterBand*> known_bands;
  mutable std::string known_traits;

  // The source's own, for which it is opened if it is lazy.
  const std::vector<GDALRasterBand*>& bands() const;
  // The handle's dataset, for its getters: the source, or a wrapper that may know without it. For a path in the root.
  GDALDataset& shown_root() const { return lazy_level ? *shown->GetDataset() : file->dataset(); }
  // If not, nothing that those getters have told comes from one.
  bool may_show_a_sidecar() const { return !lazy_level || !file->lazy_source()->shows_no_sidecar(); }

  // Takes the blocks and the type from the bands or the array. False if the type or the shape is not recognised.
  bool describe() { return array ? describe_array() : describe_bands(); }
  bool describe_bands();
  bool describe_array();
  // Takes the present value of the format's late option for the first.
  void note_late_option();
  bool late_option_has_changed() const;
  // What tells variables apart that are found under one name, whenever the driver has read its options.
  const std::string& traits() const;
  // An item of the IMAGE_STRUCTURE domain, of the bands or else of their dataset. Empty if there is none.
  std::string structure(const char* name) const;
  // On a network or in an archive, where even uncompressed data is worth keeping.
  bool slow_to_reach() const { return !file->name().on_disk(); }
  std::int64_t depth() const { return blocks.shape[0]; }
  bool interleaved() const { return depth() > 1 && structure("INTERLEAVE") == "PIXEL"; }
  // With one of GDAL's blocks, this many bands deep, as the chunk.
  VariableDescriptor in_blocks(std::int64_t deep) const {
    return {{}, blocks.type, blocks.shape, {deep, blocks.chunk_shape[1], blocks.chunk_shape[2]}};
  }
  // With the whole of as many bands as the chunk.
  VariableDescriptor whole(std::int64_t deep) const {
    return {{}, blocks.type, blocks.shape, {deep, blocks.shape[1], blocks.shape[2]}};
  }
  // False if the driver's library may be showing what it remembers of an older file.
  bool driver_shows_the_file() const { return file->library_view() == nullptr || file->library_view()->is_current(); }
  // The same bands in another handle on the file. Empty if it shows others.
  std::vector<GDALRasterBand*> twins_in(GDALDataset& other) const;
};

// With a row axis before a single one. The chunk is the array's block, which has zeros if the driver tells none.
VariableDescriptor axes_of(const GDALMDArray& array, ElementType type);

// Whether the band has a nodata value from an .aux.xml file.
bool nodata_from_sidecar(GDALRasterBand& band);

}  // namespace rcache
