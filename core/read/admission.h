#pragma once

#include <limits>

#include "sweep.h"
#include "variable_cache.h"

namespace rcache {

// What the first handle on a file can gain, by the habits of its format's driver. Under either size, setting the
// cache up would take a real share of the job. The source then reads, and the file is cached if it comes back.
struct Stake {
  enum class Unit : std::uint8_t {
    kBlock,
    kCostlyBlock,  // the driver decodes several at once on threads of its own, as quickly as anything
    kChunk,        // which may be deep, so that the driver may decode it for each layer
    kStream,       // the driver is as quick as anything until it has to start from the top again
    kLayer,        // the driver decodes layers whole, and keeps some
    kLastLayer,    // the same, and it keeps only the last
  };
  std::int64_t smallest_file = 0;
  std::int64_t smallest_work = 0;  // in the blocks that the handle has asked for
  Unit unit = Unit::kBlock;
  std::int64_t smallest_layer = 0;  // of which one read after another adds up to work

  bool is_cube() const { return unit == Unit::kChunk; }
};

// Decides what is paid for: which files, which variables, which reads, which part of each chunk, and what goes to the
// store. A chunk is paid for when it is likely to be wanted again, or when the cache reads it faster than its source.
// An object follows one handle's reads of one variable.
class Admission {
 public:
  static constexpr std::int64_t kKiB = 1024;
  static constexpr std::int64_t kMiB = 1024 * kKiB;
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  static constexpr Stake kNothingToGain{kNever, kNever};
  static constexpr Stake kCheapBlocks{4 * kMiB, kMiB, Stake::Unit::kBlock, 64 * kKiB};
  static constexpr Stake kCostlyBlocks{kMiB, 0, Stake::Unit::kCostlyBlock};
  static constexpr Stake kStream{256 * kKiB, kNever, Stake::Unit::kStream};
  static constexpr Stake kLayers{4 * kMiB, 128 * kMiB, Stake::Unit::kLayer};
  static constexpr Stake kLayersOfArrays{64 * kKiB, kNever, Stake::Unit::kLastLayer};
  static constexpr Stake kCube{64 * kKiB, 128 * kKiB, Stake::Unit::kChunk};
  static constexpr Stake kCubeOfFiles{0, kMiB, Stake::Unit::kChunk};
  // A cube with one layer must have this much more work.
  static constexpr std::int64_t kFlatFactor = 4;

  // After this many new files that gained nothing, those of their size are passed over, but for a sample.
  static constexpr int kFilesThatShowAHabit = 4;
  static constexpr int kCubesThatShowAHabit = 16;
  static constexpr int kFilesPerSample = 64;
  // An array that is smaller, as most coordinates are, is left to its driver however often it is read.
  static constexpr std::int64_t kSmallestArray = 64 * kKiB;
  // The header of a file that is met for the first time is kept if its open has taken this many seconds.
  static constexpr double kOpenWorthKeeping = 0.005;
  // With fewer, opening the source for other threads takes what they save.
  static constexpr std::int64_t kLayersWorthThreads = 8;
  // A file that has just been written has no identity for a few milliseconds. Less work does not wait for that.
  static constexpr std::int64_t kWorthWaitingFor = 32 * kMiB;
  // Below this, the source reads data that is not kept as fast as threads do.
  static constexpr std::int64_t kSmallestUncachedRead = kMiB;
  // Blocks under the first size are booked in groups of the second, and strips in groups of the third.
  static constexpr std::int64_t kSmallestLoneBlock = 4 * kKiB;
  static constexpr std::int64_t kBlockGroupBytes = 64 * kKiB;
  static constexpr std::int64_t kStripGroupBytes = 256 * kKiB;
  // A block is copied to where reads of so few pixels are quickest once there have been many, and they have lost as
  // much time as copying takes: each about that for this many bytes. Such copies fill a part of that cache at most.
  static constexpr std::int64_t kPinpointPixels = 256;
  static constexpr std::int64_t kPinpointsThatShowAHabit = 1024;
  static constexpr std::int64_t kBytesCopiedPerPinpoint = kKiB;
  static constexpr std::int64_t kBlockCacheDivisor = 4;
  // Reading a smaller chunk from a disk and decoding it is quicker than publishing it.
  static constexpr std::int64_t kSmallestStoredChunk = 16 * kKiB;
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
    bool jumps = false;         // its next window may lie anywhere

    // `largest` is the largest chunk. The result contains `needed` and lies in `whole`.
    Box part_to_keep(const Box& largest, const Box& whole, const Box& needed) const;
  };

  // Of a file that is met for the first time, after some that were taken in vain.
  static bool takes(const Stake& stake, std::int64_t size, int in_vain, std::int64_t largest_in_vain) {
    return size >= stake.smallest_file &&
           (in_vain < kFilesThatShowAHabit || size / 2 > largest_in_vain || in_vain % kFilesPerSample == 0);
  }
  // Passing a cube over can lose far more, so it takes more of them, and only such as have been read and closed.
  static bool takes_cube(const Stake& stake, std::int64_t size, int in_vain) {
    return size >= stake.smallest_file && (in_vain < kCubesThatShowAHabit || in_vain % kCubesThatShowAHabit == 0);
  }
  // Uncompressed data on a disk is in the system's cache already.
  static bool keeps(bool compressed, bool slow_to_reach) { return compressed || slow_to_reach; }
  static bool keeps_as_one_chunk(std::int64_t bytes, std::int64_t room) { return bytes <= room / kWholeImageDivisor; }
  static bool copies_blocks_for_pinpoints(std::int64_t served, std::int64_t bytes, std::int64_t used,
                                          std::int64_t room) {
    return served >= kPinpointsThatShowAHabit && served % divide_up(bytes, kBytesCopiedPerPinpoint) == 0 &&
           used + bytes <= room / kBlockCacheDivisor;
  }
  static double chunks_that_fit(const ChunkGrid& grid, std::int64_t room) {
    return kFillOfRoom * static_cast<double>(room) / static_cast<double>(grid.chunk_bytes());
  }
  // A lone miss that can never fit stays whole with its reader, unless that goes back and forth among such chunks.
  static bool holds_outside(double chunks_that_fit, bool missed_another, const Sweep& sweep) {
    return chunks_that_fit < 1 && (!missed_another || (sweep.along != Sweep::Along::kNothing && !sweep.layers_first));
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

  // The bytes of the source's blocks that a window touches. `blocks` has three axes, and one block as its chunk.
  static std::int64_t work_for(const VariableDescriptor& blocks, const Box& window);
  // Of a file's first handle: whether the source should go on serving it, now that it has this to decode.
  bool stays_aside(const Stake& stake, const VariableDescriptor& blocks, const Box& window);
  // Of a first handle on cheap chunks: whether those that this read uses whole go to the caller without being kept.
  bool passes_through(const Selection& selection);
  // Of a variable whose chunks are groups of blocks that the source can decode singly: whether it should for this read.
  bool leaves_to_source(VariableCache& variable, const VariableDescriptor& blocks, const Selection& selection);

 private:
  std::int64_t work_ = 0;
  std::optional<Box> asked_;  // the bounds of all windows so far
  std::optional<Box> passed_;
  Range last_layers_;
  SweepDetector detector_;
};

}  // namespace rcache
