#pragma once

#include <mutex>

#include "rcache/chunk_grid.h"
#include "rcache/pinned.h"
#include "zarr_layout.h"

namespace rcache {

// The versions of the chunks of an array on a disk, whose files can change one by one. For any thread.
class ZarrVersions : Pinned {
 public:
  static constexpr std::uint64_t kAbsent = 1;

  // The layout must outlive this.
  explicit ZarrVersions(const ZarrLayout& layout) : layout_(layout) {}

  // For a load. Each one is new while later edits of the file might not show.
  static std::uint64_t of(const std::optional<FileStamp>& stamp, const std::string& path);
  // As the driver does, each request goes to a chunk's file, unless that is the last one that it has gone to.
  std::uint64_t to_ask_for(const ChunkGrid& grid, std::int64_t index);
  // A load tells which version it has read, and is then asked on the same thread.
  void note_loaded(std::int64_t index, std::uint64_t version);
  static std::uint64_t last_loaded();

 private:
  const ZarrLayout& layout_;
  std::mutex mutex_;  // guards all below
  std::int64_t last_index_ = -1;
  std::uint64_t last_version_ = 0;
};

// Of the array's metadata files. None if one is too new for later edits to show.
std::optional<std::string> metadata_version_of(const ZarrLayout& layout);

}  // namespace rcache
