#pragma once

#include <mutex>
#include <unordered_set>

#include "rcache/chunk_grid.h"
#include "zarr_layout.h"

namespace rcache {

// GDAL takes a chunk that a server has refused for one that is absent. It shows the fill value without a word, and
// remembers that until it is told to forget. This keeps track of such missing chunks. For any thread.
class ZarrChunkCheck {
 public:
  explicit ZarrChunkCheck(const ZarrLayout& layout);

  // The driver does not tell how the chunks' files are named, so that is learnt from one that exists.
  void note_present(const Extents& offsets);
  // For a chunk that the driver has just shown as all fill value. Tells whether that is for want of its file.
  bool notes_as_missing(const ChunkRegion& chunk);
  // Whether it has been noted, and the driver would still not find it. That does not look again for its last chunk.
  bool is_still_missing(const ChunkGrid& grid, std::int64_t index);
  // Asks the server whether a missing chunk is absent.
  bool server_lacks(const Extents& offsets);
  // Makes GDAL forget what it has been told of the chunk.
  void forget(const Extents& offsets);

 private:
  std::vector<std::string> possible_names(const Extents& offsets);

  std::mutex mutex_;                 // guards all below
  std::vector<ZarrLayout> namings_;  // the most usual first
  std::optional<Extents> present_;
  std::unordered_set<std::int64_t> missing_;
  std::int64_t last_asked_ = -1;
};

}  // namespace rcache
