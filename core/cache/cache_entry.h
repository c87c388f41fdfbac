#pragma once

#include <cstdint>
#include <list>
#include <memory_resource>
#include <optional>
#include <vector>

#include "read_plan.h"

namespace rcache {

class Accessor;
struct CacheEntry;
struct VariableAccount;

// One accessor's claim on one entry.
struct Hold {
  Accessor* accessor = nullptr;
  CacheEntry* entry = nullptr;
  std::uint64_t batch = 0;  // of the last access
};

// The bookkeeping of one resident chunk, guarded by the table's lock.
struct CacheEntry {
  using Position = std::pmr::list<CacheEntry*>::iterator;

  explicit CacheEntry(std::pmr::memory_resource* memory) : holds(memory) {}

  VariableAccount* variable = nullptr;
  std::int64_t index = 0;
  std::uint64_t version = 0;
  std::uint64_t history_key = 0;  // names the chunk after its variable is gone
  ChunkRef chunk;
  std::int64_t charge = 0;  // the chunk's memory and this record's
  std::uint64_t pass = 0;   // the variable's pass that last read it
  std::pmr::vector<std::pmr::list<Hold>::iterator> holds;

  // The eviction policy's.
  std::uint64_t last_use = 0;
  Position by_recency;
  std::optional<Position> among_spent;
  bool held = false;
  bool proven = false;      // it was wanted again after a sweep, so it is never spent
  std::uint8_t sweeps = 0;  // that finished it, up to a few
};

}  // namespace rcache
