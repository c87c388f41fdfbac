#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "cache_entry.h"

namespace rcache {

// Lets one reader with a long run of hits find chunks without the table's lock, which threads would queue for.
// That is sound while nothing enters or leaves the cache and no batch ends, since the reader's holds then stand.
// Every sixteenth read still takes the lock, which keeps the order of eviction roughly up to date.
class RecentChunks {
 public:
  // Whether this read may try find(). `changes` is the table's count of those events.
  bool usable(std::uint64_t changes, std::string_view accessor) {
    return slots_ && changes == changes_ && accessor == accessor_ && ++quick_reads_ % kReadsPerLock != 0;
  }

  ChunkRef find(std::int64_t index, std::uint64_t version) const {
    const Slot& slot = (*slots_)[slot_of(index)];
    return slot.index == index && slot.version == version ? slot.chunk.lock() : nullptr;
  }

  // Notes a read that took the lock, and tells whether its chunks should be added.
  bool note_locked_read(std::uint64_t changes, std::string_view accessor) {
    if (changes != changes_ || accessor != accessor_) {
      changes_ = changes;
      accessor_ = accessor;
      quiet_reads_ = 0;
      slots_.reset();
    } else if (!slots_ && ++quiet_reads_ >= kQuietReads) {
      slots_ = std::make_unique<Slots>();
    }
    return slots_ != nullptr;
  }

  void add(std::int64_t index, std::uint64_t version, const ChunkRef& chunk) {
    Slot& slot = (*slots_)[slot_of(index)];
    if (slot.index != index || slot.version != version) slot = {index, version, chunk};
  }

  std::int64_t unreported_hits = 0;  // that the variable's own counts lack

 private:
  static constexpr std::uint64_t kReadsPerLock = 16;
  static constexpr int kQuietReads = 64;
  static constexpr std::size_t kSlots = 509;  // a prime, so that the rows of a grid do not collide

  struct Slot {
    std::int64_t index = -1;
    std::uint64_t version = 0;
    std::weak_ptr<const Chunk> chunk;
  };
  using Slots = std::array<Slot, kSlots>;

  static std::size_t slot_of(std::int64_t index) { return static_cast<std::size_t>(index) % kSlots; }

  std::uint64_t changes_ = 0;
  std::string accessor_;
  int quiet_reads_ = 0;
  std::uint64_t quick_reads_ = 0;
  std::unique_ptr<Slots> slots_;
};

}  // namespace rcache
