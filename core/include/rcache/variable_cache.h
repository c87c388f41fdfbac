#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>

#include "rcache/cache_data_provider.h"
#include "rcache/cache_manager.h"
#include "rcache/chunk_store.h"
#include "rcache/recent_chunks.h"
#include "rcache/selection.h"
#include "rcache/sweep.h"

namespace rcache {

struct ReadOptions {
  std::string_view accessor = kDefaultAccessor;
  // Told the fraction done, on the reading thread. It cancels by throwing.
  std::function<void(double)> progress;
  bool first_of_its_handle = false;
  int threads = std::numeric_limits<int>::max();  // at most; the manager's pool has a limit too
  std::shared_ptr<ChunkStore> store;              // the second level, for products of the machine's scope
};

// What a reader knows from its earlier reads.
struct ReaderState {
  Sweep sweep;
  RecentChunks* recent = nullptr;
  // Gives the next chunk that would be worth loading in the company of the misses, if there is one.
  std::function<std::optional<std::int64_t>()> next_ahead;
};

// The chunks of one variable. Every method may be called from any thread.
class VariableCache {
 public:
  VariableCache(ProductCache& product, VariableDescriptor descriptor);

  const ChunkGrid& grid() const { return grid_; }
  VariableCounts counts() const { return manager_.snapshot(*counts_); }
  // They outlive the variable. Read them through CacheManager::snapshot.
  std::shared_ptr<const VariableCounts> live_counts() const { return counts_; }

  // Copies the selection to the target, loading what is missing. Throws std::out_of_range for a selection that
  // leaves the variable, and whatever the provider throws. Returns the number of chunks that were missing.
  std::int64_t read(CacheDataProvider& provider, const Selection& selection, const Target& target,
                    const ReadOptions& options = {}, const ReaderState& reader = {});
  void report_hits(RecentChunks& recent);

  // Loads a chunk unless it is resident or on its way, or the budget is short.
  void load_ahead(CacheDataProvider& provider, std::int64_t index, const ReadOptions& options);
  // The memory that chunks may fill while this provider loads them.
  std::int64_t room(const CacheDataProvider& provider) const;

  // Whole chunks by their index in the grid, for callers that decode on their own. `get` gives null for a miss.
  void put(std::int64_t index, std::span<const std::byte> elements, std::string_view accessor = kDefaultAccessor);
  ChunkRef get(std::int64_t index, std::string_view accessor = kDefaultAccessor);
  bool has(std::int64_t index) const;

  // Counted from the chunks themselves, to check the manager's accounts.
  std::int64_t resident_bytes() const;

 private:
  friend class CacheManager;
  class Load;
  class Read;

  // What a read wants of one chunk.
  struct Want {
    std::int64_t index = 0;
    std::uint64_t version = 0;
    Box whole;
    Box needed;
    EvictionPolicy::Use use;
    bool outside_a_sweep = false;
    bool leaves_a_thread_idle = false;
  };

  Want want_whole(std::int64_t index, std::uint64_t version) const;
  ChunkRef obtain(CacheDataProvider& provider, const Want& want, const Box& keep, const ReadOptions& options);
  void drop_deeper_than(std::int64_t layers);
  std::string identity_of(const Want& want) const;

  // These need the manager's lock.
  bool is_loading(std::int64_t index) const { return manager_.loading_.contains({this, index}); }
  std::shared_ptr<ChunkStore> store_for(const CacheDataProvider& provider, const Want& want, const Box& keep,
                                        const ReadOptions& options) const;
  void note_layers(const Range& layers);
  ChunkRef hit(const Want& want, Accessor& accessor);
  void insert(const Want& want, ChunkRef chunk, std::string_view accessor, EvictionPolicy::Miss miss);
  std::uint64_t history_key(std::int64_t index) const;

  ProductCache& product_;
  CacheManager& manager_;
  const ChunkGrid grid_;
  const std::uint64_t name_hash_;

  // Guarded by the manager's lock.
  std::unordered_map<std::int64_t, CacheEntry> entries_;
  std::shared_ptr<VariableCounts> counts_ = std::make_shared<VariableCounts>();
  // A pass is a run of reads of the same layers. The size of the last one tells what the next will need.
  Range pass_layers_;
  std::uint64_t pass_ = 0;
  std::uint64_t cut_in_pass_ = 0;
  std::int64_t pass_chunks_ = 0;
  std::int64_t previous_pass_chunks_ = 0;
  std::int64_t fetches_saved_ = 0;  // by hits of new handles, less what has been loaded on the strength of that
};

// Copies a selection straight from the provider, in parallel, for data that is not worth keeping.
void read_uncached(WorkerPool& pool, CacheDataProvider& provider, const ChunkGrid& grid, const Selection& selection,
                   const Target& target, const ReadOptions& options = {});

}  // namespace rcache
