#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "rcache/product_cache.h"
#include "sources/codec_pipeline.h"
#include "sources/hdf5_file.h"

namespace rcache {

// How a netCDF-4 or HDF5 variable is stored: found out once for all handles, from the file's bytes alone.
struct Hdf5Variable final : ProductNotes {
  enum class Storage : std::uint8_t { kUnknown, kUnfiltered, kFiltered };

  Hdf5Variable(hid_t dataset, std::string path_in_file);

  const std::string path;
  Storage storage = Storage::kUnknown;
  VariableDescriptor stored;  // without axes unless it lies in chunks of two or more
  std::string obstacle;       // to direct decoding; empty if there is none

  std::string filter_names;
  std::vector<Codec> codecs;
  bool big_endian = false;

  // The chunk index, filled as chunks are asked for. A chunk of size 0 is absent.
  std::optional<ChunkAddress> known_address(std::int64_t chunk);
  void remember(std::int64_t chunk, const ChunkAddress& address);

  std::int64_t bytes() const override;

  // Whether its last two axes are as long as the rows and columns of these bands, and the others as many as they.
  bool has_shape_of(const VariableDescriptor& bands) const;

 private:
  std::string inspect_filters(hid_t creation, std::size_t element_size);
  std::string inspect_type(hid_t dataset);

  std::mutex mutex_;
  std::unordered_map<std::int64_t, ChunkAddress> index_;
  std::atomic<std::int64_t> index_size_ = 0;
};

}  // namespace rcache
