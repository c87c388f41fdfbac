#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>

#include "cache_entry.h"

namespace rcache {

// Chooses what to evict: the least recently used chunk, unless a sweep has left chunks behind that it is done with.
// Those are "spent". A scan gives up its oldest spent chunk, which spares popular ones; a loop gives up its newest,
// which keeps a stable share of the loop. Guarded by the table's lock.
class EvictionPolicy {
 public:
  // What the past says of a chunk that is about to be loaded.
  enum class Miss : std::uint8_t {
    kFirst,      // not seen before
    kPremature,  // it was evicted ahead of a chunk that has been idle for longer still
    kDistant,    // no chunk in the cache has been idle as long
    kLooping,    // distant, and coming back in the order of eviction
  };

  struct Use {
    bool finishes = false;  // a sweep is done with the chunk
    bool repeats = false;   // the reader's previous window again, as for its mask: no sign of popularity
  };

  explicit EvictionPolicy(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : ordinary_(memory), held_(memory), spent_(memory), history_(memory), older_history_(memory) {}

  void set_budget(std::int64_t bytes) { budget_ = bytes; }

  Miss classify(std::uint64_t history_key);
  void add(CacheEntry& entry, Miss miss);
  void touch(CacheEntry& entry, Use use);
  void set_held(CacheEntry& entry, bool held);
  // Remembers when the chunk was last used.
  void remove(CacheEntry& entry);
  // None if the cache is empty.
  CacheEntry* victim_for(Miss miss) const;

  std::uint64_t clock() const { return clock_; }
  // The entries that no named accessor holds, oldest first.
  const std::pmr::list<CacheEntry*>& not_held() const { return ordinary_; }
  void forget_history();
  std::int64_t history_bytes() const;

 private:
  void unspend(CacheEntry& entry);

  std::int64_t budget_ = 0;
  std::uint64_t clock_ = 0;
  // Oldest first. Every entry is in one of the first two.
  std::pmr::list<CacheEntry*> ordinary_;
  std::pmr::list<CacheEntry*> held_;
  std::pmr::list<CacheEntry*> spent_;
  std::int64_t spent_bytes_ = 0;

  // The last use of evicted chunks, in two generations so that the older can be dropped at once.
  std::pmr::unordered_map<std::uint64_t, std::uint64_t> history_;
  std::pmr::unordered_map<std::uint64_t, std::uint64_t> older_history_;
  std::uint64_t previous_distant_use_ = 0;
  int distant_in_order_ = 0;
};

}  // namespace rcache
