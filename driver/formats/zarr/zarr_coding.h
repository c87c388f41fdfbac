#pragma once

#include <optional>

#include "codec_pipeline.h"
#include "zarr_layout.h"

namespace rcache {

// How the bytes of a Zarr array's chunks are made.
struct ZarrCoding {
  // Of a file that holds several chunks.
  struct ShardIndex {
    bool comes_first = false;
    bool big_endian = false;
    std::int64_t checksum_bytes = 0;

    bool operator==(const ShardIndex&) const = default;
  };

  ChunkCoding chunks;
  std::int64_t element_size = 0;
  std::optional<ShardIndex> shard_index;
  std::string obstacle;  // to direct decoding; empty if there is none

  // From the metadata files of an array on a disk.
  static ZarrCoding of(const ZarrLayout& layout);
  bool operator==(const ZarrCoding&) const = default;
};

}  // namespace rcache
