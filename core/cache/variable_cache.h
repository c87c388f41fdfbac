#pragma once

#include "cache_data_provider.h"
#include "chunk_table.h"

namespace rcache {

// The resident chunks of one variable. Every method may be called from any thread.
class VariableCache {
 public:
  // What a read wants of one chunk.
  struct Want {
    std::int64_t index = 0;
    std::uint64_t version = 0;
    Box whole;
    Box needed;
    EvictionPolicy::Use use;
    bool outside_a_sweep = false;
    bool leaves_a_thread_idle = false;
    bool enters = true;         // the cache, if it has to be loaded
    bool may_be_mapped = true;  // from a store
  };

  // A run of reads of the same layers. The size of the last one tells what the next will need.
  struct Pass {
    Range layers;
    std::uint64_t number = 0;
    std::int64_t chunks = 0;
    std::int64_t chunks_of_previous = 0;
    bool has_cut = false;
  };

  VariableCache(ChunkTable& table, WorkerPool& pool, ProductAccount& product, VariableDescriptor descriptor);

  const ChunkGrid& grid() const { return grid_; }
  ChunkTable& table() const { return table_; }
  WorkerPool& pool() const { return pool_; }
  VariableAccount& account() { return account_; }
  VariableCounts counts() const;
  void observe(CountObserver observer);
  // What all handles have done, for Admission and ReadAhead.
  std::atomic<std::int64_t>& loads_saved() { return loads_saved_; }
  std::atomic<std::int64_t>& jumps() { return jumps_; }
  std::atomic<std::int64_t>& elements_left_to_source() { return elements_left_to_source_; }
  // The memory that chunks may fill while this provider loads them.
  std::int64_t room(const CacheDataProvider& provider) const;
  Want want_whole(std::int64_t index, std::uint64_t version = 0) const;

  // Whole chunks by their index in the grid, for callers that decode on their own. `get` gives null for a miss.
  void put(std::int64_t index, std::span<const std::byte> elements, std::string_view accessor = kDefaultAccessor);
  ChunkRef get(std::int64_t index, std::string_view accessor = kDefaultAccessor);
  bool has(std::int64_t index) const;

  // Whole chunks that a pass keeps touching would stay for good, in the room of several parts each.
  void drop_deeper_than(std::int64_t layers);

  // These need the table's lock.
  const Pass& note_layers(const Range& layers);
  ChunkRef hit(const Want& want, Accessor& accessor);
  bool holds_any_of(std::int64_t index) const { return account_.entries.contains(index); }
  bool is_loading(std::int64_t index) const { return table_.is_loading(account_, index); }
  // Drops what there is of a chunk that is to be loaded, and tells what is known of its past.
  EvictionPolicy::Miss give_up(std::int64_t index);
  void insert(const Want& want, ChunkRef chunk, std::string_view accessor, EvictionPolicy::Miss miss);

 private:
  std::uint64_t history_key(std::int64_t index) const { return name_hash_ + static_cast<std::uint64_t>(index); }

  ChunkTable& table_;
  WorkerPool& pool_;
  const ChunkGrid grid_;
  const std::uint64_t name_hash_;
  std::atomic<std::int64_t> loads_saved_ = 0;  // less what has been loaded on the strength of that
  std::atomic<std::int64_t> jumps_ = 0;
  std::atomic<std::int64_t> elements_left_to_source_ = 0;
  // Guarded by the table's lock.
  VariableAccount account_;
  Pass pass_;
};

}  // namespace rcache
