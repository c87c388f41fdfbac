#pragma once

#include <limits>

#include "chunk_store.h"
#include "variable_cache.h"

namespace rcache {

struct ReadOptions {
  std::string_view accessor = kDefaultAccessor;
  // Told the fraction done, on the reading thread. It cancels by throwing.
  std::function<void(double)> progress;
  bool first_of_its_handle = false;
  bool passes_through = false;                    // chunks that the read uses whole need not be kept
  int threads = std::numeric_limits<int>::max();  // at most; the manager's pool has a limit too
  std::shared_ptr<ChunkStore> store;              // the second level, for products of the machine's scope
};

// Brings chunks into the cache, from the store or the provider. The first thread to miss a chunk loads it, and the
// others wait. For any thread.
class ChunkLoader {
 public:
  using Want = VariableCache::Want;

  ChunkLoader(VariableCache& variable, CacheDataProvider& provider, const ReadOptions& options)
      : variable_(variable), grid_(variable.grid()), table_(variable.table()), provider_(provider), options_(options) {}

  // Gives at least what is needed of the chunk. If it has to load, it keeps the part `keep`.
  ChunkRef obtain(const Want& want, const Box& keep) const;
  // Loads a chunk unless it is resident or on its way, or the budget is short.
  void load_ahead(std::int64_t index) const;
  // Whether the store or another thread will supply it.
  bool comes_from_elsewhere(const Want& want) const;

 private:
  // The right to load one chunk.
  struct Load {
    Want want;
    Box keep;
    bool uses_store;
    ChunkTable::Arrival arrival;
    EvictionPolicy::Miss miss;
    bool repeats;
  };

  bool uses_store(const Want& want, const Box& keep) const;                         // needs the table's lock
  Load begin(const Want& want, const Box& keep, std::int64_t working_bytes) const;  // so does this
  ChunkRef run(Load& load) const;
  // None unless the chunk can be shared with other processes.
  std::shared_ptr<Chunk> map(const Load& load) const;
  std::shared_ptr<Chunk> make_room_for(const Load& load) const;
  bool fill(Load& load, std::span<std::byte> target) const;
  ChunkStore::Key key_of(const Want& want) const;

  VariableCache& variable_;
  const ChunkGrid& grid_;
  ChunkTable& table_;
  CacheDataProvider& provider_;
  const ReadOptions& options_;
};

}  // namespace rcache
