#pragma once

#include <cstdint>
#include <list>
#include <string_view>
#include <vector>

#include "cache_entry.h"

namespace rcache {

inline constexpr std::string_view kDefaultAccessor = "default";

// A batch counter with its holds on chunks. Guarded by the table's lock.
class Accessor {
 public:
  // The chunks of a shielding accessor are the last to be evicted.
  Accessor(bool shields, std::pmr::memory_resource* memory) : shields_(shields), holds_(memory) {}

  // Marks the entry as used in the current batch.
  void hold(CacheEntry& entry);
  // Ends the batch. Both return the entries that were let go.
  std::vector<CacheEntry*> advance();
  std::vector<CacheEntry*> release_all();

  static void release_every_hold(CacheEntry& entry);
  static bool is_shielded(const CacheEntry& entry);

 private:
  std::vector<CacheEntry*> release_before(std::uint64_t batch);

  bool shields_;
  std::uint64_t batch_ = 0;
  std::pmr::list<Hold> holds_;  // oldest batch first
};

}  // namespace rcache
