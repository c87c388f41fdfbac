#pragma once

#include <algorithm>
#include <cstdint>

namespace rcache {

// How much memory there is for chunks, beside what is needed in order to load them.
struct MemoryBudget {
  // Tells the size of another cache, from any thread and without waiting.
  using Neighbour = std::int64_t (*)();

  static constexpr std::int64_t kDefaultLimit = std::int64_t{1} << 30;
  static constexpr std::int64_t kDefaultThreshold = std::int64_t{1} << 20;
  // Working memory that is not charged, so that a budget which just fits the data evicts none of it.
  static constexpr std::int64_t kFreeWorkingBytes = std::int64_t{6} << 20;

  std::int64_t limit = kDefaultLimit;
  std::int64_t threshold = kDefaultThreshold;
  Neighbour neighbour = nullptr;
  std::int64_t reserved = 0;

  // What remains beside a full neighbour.
  std::int64_t least() const { return std::min(limit, limit / 10 + (std::int64_t{8} << 20)); }
  std::int64_t now() const { return neighbour == nullptr ? limit : std::max(limit - neighbour(), least()); }
  std::int64_t most_in_flight() const { return now() / 4 + 2 * kFreeWorkingBytes; }

  // A chunk that cannot be decoded within the total at all must not push out the parts of it that are worth keeping.
  std::int64_t overhead(std::int64_t working, std::int64_t total) const {
    return std::clamp<std::int64_t>((working > total ? 0 : working) + reserved - kFreeWorkingBytes, 0, total / 4 * 3);
  }
  std::int64_t room_for_chunks(std::int64_t working_each, int threads) const {
    const std::int64_t total = std::max(now(), threshold);
    return total - overhead(std::max(working_each, std::min(working_each * threads, most_in_flight())), total);
  }
};

}  // namespace rcache
