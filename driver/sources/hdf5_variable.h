#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "sources/codec_pipeline.h"
#include "sources/hdf5_file.h"
#include "sources/kernels.h"

namespace rcache {

// How a netCDF-4 or HDF5 variable is stored and how GDAL shows it: found out once for all handles.
struct Hdf5Variable final : ProductNotes {
  enum class Storage : std::uint8_t { kUnknown, kUnfiltered, kFiltered };

  FileVersion file;
  std::string path;  // in the file
  Storage storage = Storage::kUnknown;
  // As stored. Without axes unless the last two are the rows and columns of the bands.
  VariableDescriptor stored;
  std::string obstacle;  // to direct decoding; empty if there is none

  std::string filter_names;
  std::vector<Codec> codecs;
  bool big_endian = false;
  bool is_signed = false;
  bool upside_down = false;
  std::optional<NodataRule> nodata_rule;
  // The driver's answers depend on the order of reading, so none of them may be cached.
  bool unrepeatable = false;

  // The chunk index, filled as chunks are asked for. A chunk of size 0 is absent.
  std::optional<ChunkAddress> known_address(std::int64_t chunk);
  void remember(std::int64_t chunk, const ChunkAddress& address);

  std::int64_t bytes() const override;

  // Fills in the storage, codecs and element layout. `bands` is the variable as the driver shows it.
  void inspect(hid_t dataset, const VariableDescriptor& bands);

 private:
  std::string inspect_filters(hid_t creation);
  std::string inspect_type(hid_t dataset);

  std::mutex mutex_;
  std::unordered_map<std::int64_t, ChunkAddress> index_;
  std::atomic<std::int64_t> index_size_ = 0;
};

}  // namespace rcache
