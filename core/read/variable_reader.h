#pragma once

#include "admission.h"
#include "chunk_loader.h"
#include "read_ahead.h"
#include "recent_chunks.h"

namespace rcache {

// A chunk that is too large for the budget, and that its reader is using.
struct HeldChunk {
  std::int64_t index = -1;  // of the reader's last lone miss
  std::uint64_t version = 0;
  ChunkRef chunk;
};

// What a reader knows from its earlier reads.
struct ReaderState {
  Sweep sweep;
  RecentChunks* recent = nullptr;
  HeldChunk* held = nullptr;
  // Gives the next chunk that would be worth loading in the company of the misses, if there is one.
  std::function<std::optional<std::int64_t>()> next_ahead;
};

// Copies the selection to the target, loading what is missing. Throws std::out_of_range for a selection that leaves
// the variable, and whatever the provider throws. Returns the number of chunks that were missing. For any thread.
std::int64_t read_cached(VariableCache& variable, CacheDataProvider& provider, const Selection& selection,
                         const Target& target, const ReadOptions& options = {}, const ReaderState& reader = {});
// Copies a selection straight from the provider, in parallel, for data that is not worth keeping.
void read_uncached(WorkerPool& pool, CacheDataProvider& provider, const ChunkGrid& grid, const Selection& selection,
                   const Target& target, const ReadOptions& options = {});

// One handle's view of a variable: it watches for sweeps and loads ahead of them. For one thread at a time.
// The variable's product and the provider must outlive it.
class VariableReader : Pinned {
 public:
  VariableReader(VariableCache& variable, CacheDataProvider& provider)
      : variable_(variable), provider_(provider), ahead_(variable, provider) {}
  // Stops reading ahead, and waits for the loads that have begun.
  ~VariableReader();

  VariableCache& variable() const { return variable_; }

  // As read_cached.
  std::int64_t read(const Selection& selection, const Target& target, const ReadOptions& options = {});
  // Starts loading a window that is about to be read, if it fits well within the budget. Tells whether it does.
  bool advise(const Selection& selection, const ReadOptions& options = {});

 private:
  class Queue;

  void enqueue(std::optional<ReadAhead::Chunks> chunks, const ReadOptions& options, bool advised);

  VariableCache& variable_;
  CacheDataProvider& provider_;
  ReadAhead ahead_;
  SweepDetector detector_;
  RecentChunks recent_;
  HeldChunk held_;
  std::shared_ptr<Queue> queue_;
};

}  // namespace rcache
