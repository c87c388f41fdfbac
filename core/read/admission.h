#pragma once

#include "variable_cache.h"

namespace rcache {

// Decides what is kept: which variables, which reads, which part of each chunk, and what goes to the store. An object
// follows one handle's reads of one variable.
class Admission {
 public:
  // Below this, the source reads data that is not kept as fast as threads do.
  static constexpr std::int64_t kSmallestUncachedRead = std::int64_t{1} << 20;
  // Decoding all of a variable that is smaller than this is too quick to matter.
  static constexpr std::int64_t kSmallVariable = std::int64_t{16} << 20;
  // Reading a smaller chunk from a disk and decoding it is quicker than publishing it.
  static constexpr std::int64_t kSmallestStoredChunk = std::int64_t{16} << 10;
  // A read of this part of the limit is a scan in itself, and must not push out popular chunks.
  static constexpr std::int64_t kScanDivisor = 4;
  // An image is one chunk only if it leaves room for others.
  static constexpr std::int64_t kWholeImageDivisor = 4;
  // Parts of chunks leave the rest of the room to bookkeeping and to other variables.
  static constexpr double kFillOfRoom = 0.9;

  // Which part of each chunk to keep when the chunks that a reader keeps coming back to do not fit together. Keeping
  // the same share of each makes decodes grow with working set over budget, and not with the number of reads.
  struct Parts {
    // The room, over the size of the whole chunks that this read leaves unfinished, and that a pass over its layers
    // touches.
    double share_for_read = 1;
    double share_for_pass = 1;
    bool layers_first = false;  // the reader wants the other layers before the other rows

    // `largest` is the largest chunk. The result contains `needed` and lies in `whole`.
    Box part_to_keep(const Box& largest, const Box& whole, const Box& needed) const;
  };

  // Uncompressed data on a disk is in the system's cache already.
  static bool keeps(bool compressed, bool slow_to_reach) { return compressed || slow_to_reach; }
  static bool keeps_as_one_chunk(std::int64_t bytes, std::int64_t room) { return bytes <= room / kWholeImageDivisor; }
  static double chunks_that_fit(const ChunkGrid& grid, std::int64_t room) {
    return kFillOfRoom * static_cast<double>(room) / static_cast<double>(grid.chunk_bytes());
  }
  static bool is_scan(const ChunkGrid& grid, const Box& window, std::int64_t bytes, const MemoryBudget& budget) {
    return bytes > budget.limit / kScanDivisor ||
           (window.rows.count == grid.rows().size && window.columns.count == grid.columns().size);
  }
  // An entry is a whole chunk, which must fit in memory while a part is cut from it.
  static bool stores(const ChunkGrid& grid, bool remote, bool kept_whole, const MemoryBudget& budget) {
    return (remote || grid.chunk_bytes() >= kSmallestStoredChunk) &&
           (kept_whole || grid.chunk_bytes() <= budget.most_in_flight());
  }

  // Of a variable that is not kept: whether any read, and whether this one, is quicker on threads than by the source.
  static bool reads_uncached(const ChunkGrid& grid) {
    return grid.chunk_count() >= kSmallestUncachedRead / grid.chunk_bytes();
  }
  static bool reads_uncached(const ChunkGrid& grid, const Selection& selection);
  // Of one whose chunks are groups of strips that the source can decode singly: whether it should for this read.
  bool leaves_to_source(const VariableCache& variable, std::int64_t strip, const Selection& selection);

 private:
  std::int64_t previous_top_ = 0;
  std::int64_t rows_left_to_source_ = 0;
};

}  // namespace rcache
