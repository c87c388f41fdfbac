#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sources/zarr_layout.h"

namespace rcache {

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
