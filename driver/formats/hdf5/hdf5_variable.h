#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codec_pipeline.h"
#include "hdf5_file.h"
#include "kernels.h"
#include "rcache/product_cache.h"

namespace rcache {

// How a netCDF-4 or HDF5 variable is stored: found out once for all handles, from the file's bytes alone.
struct Hdf5Variable final : ProductNotes {
  enum class Storage : std::uint8_t { kUnknown, kUnfiltered, kFiltered };

  Hdf5Variable(hid_t dataset, std::string path_in_file);

  const std::string path;
  Storage storage = Storage::kUnknown;
  VariableDescriptor stored;    // without axes unless it lies in chunks
  bool one_row = false;         // it has one axis, and `stored` has a row axis before that
  bool has_plain_type = false;  // so that `stored` tells it
  std::string obstacle;         // to direct decoding; empty if there is none

  std::string filter_names;
  bool library_has_its_filters = true;
  std::vector<Codec> codecs;
  bool big_endian = false;

  // The chunk index, filled as chunks are asked for. A chunk of size 0 is absent.
  std::optional<ChunkAddress> known_address(std::int64_t chunk);
  void remember(std::int64_t chunk, const ChunkAddress& address);

  void forget_addresses();
  std::int64_t bytes() const override;

  // Whether its last two axes are as long as the rows and columns of these bands, and the others as many as they.
  bool has_shape_of(const VariableDescriptor& bands) const;

 private:
  std::string inspect_filters(hid_t creation, std::size_t element_size);
  bool inspect_type(hid_t dataset);

  std::mutex mutex_;
  std::unordered_map<std::int64_t, ChunkAddress> index_;
  std::atomic<std::int64_t> index_size_ = 0;
};

// How a driver, with its options, shows a variable as bands or as an array.
struct Hdf5View final : ProductNotes {
  std::shared_ptr<Hdf5Variable> variable;  // none if it was not found
  bool in_one_file = false;                // it is known not to have data elsewhere
  bool filtered = false;
  bool axes_are_the_bands = false;  // or those of the array
  // The driver's answers depend on the order of reading, so none of them may be cached.
  bool unrepeatable = false;
  std::string obstacle;  // to direct decoding; empty if there is none

  bool upside_down = false;
  std::optional<NodataRule> nodata_rule;

  std::int64_t bytes() const override { return 512; }
};

}  // namespace rcache
