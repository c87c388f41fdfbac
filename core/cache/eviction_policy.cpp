#include "eviction_policy.h"

#include <algorithm>
#include <utility>

namespace rcache {
namespace {

constexpr std::int64_t kBytesPerMemory = 48;
// Each generation of history may take this part of the budget.
constexpr std::int64_t kHistoryDivisor = 64;
constexpr std::int64_t kSmallestHistory = 1024;
// A scan takes a quarter of the budget from popular chunks before it lives on its own, and three quarters from those
// that fewer sweeps than this have read: one job after another should find room as under plain recency.
constexpr std::uint8_t kSweepsThatShowPopularity = 3;
// Random reloads come in this long a run about once in 40,000.
constexpr int kRunThatShowsALoop = 8;

}  // namespace

EvictionPolicy::Miss EvictionPolicy::classify(std::uint64_t history_key) {
  auto memory = history_.find(history_key);
  if (memory == history_.end()) {
    memory = older_history_.find(history_key);
    if (memory == older_history_.end()) return Miss::kFirst;
  }
  const std::uint64_t last_use = memory->second;
  if (!ordinary_.empty() && last_use > ordinary_.front()->last_use) return Miss::kPremature;
  // A loop starts again from its beginning, and threads load a little out of order: one step back ends no run.
  const bool in_order = last_use > std::exchange(previous_distant_use_, last_use);
  distant_in_order_ = in_order ? std::min(distant_in_order_ + 1, 2 * kRunThatShowsALoop)
                               : std::max(distant_in_order_ - kRunThatShowsALoop, 0);
  return distant_in_order_ >= kRunThatShowsALoop ? Miss::kLooping : Miss::kDistant;
}

void EvictionPolicy::add(CacheEntry& entry, Miss miss) {
  entry.by_recency = ordinary_.insert(ordinary_.end(), &entry);
  entry.proven = miss == Miss::kPremature;
}

void EvictionPolicy::touch(CacheEntry& entry, Use use) {
  entry.last_use = ++clock_;
  std::pmr::list<CacheEntry*>& list = entry.held ? held_ : ordinary_;
  list.splice(list.end(), list, entry.by_recency);
  if (use.finishes && !use.repeats && entry.sweeps < kSweepsThatShowPopularity) ++entry.sweeps;
  if (entry.among_spent) {
    if (use.repeats) return;
    entry.proven = true;
    unspend(entry);
  } else if (use.finishes && !entry.proven && !entry.held) {
    entry.among_spent = spent_.insert(spent_.end(), &entry);
    spent_bytes_ += entry.charge;
  }
}

void EvictionPolicy::set_held(CacheEntry& entry, bool held) {
  if (held == entry.held) return;
  unspend(entry);
  std::pmr::list<CacheEntry*>& to = held ? held_ : ordinary_;
  to.splice(to.end(), held ? ordinary_ : held_, entry.by_recency);
  entry.held = held;
}

void EvictionPolicy::remove(CacheEntry& entry) {
  unspend(entry);
  (entry.held ? held_ : ordinary_).erase(entry.by_recency);
  if (std::ssize(history_) >= std::max(kSmallestHistory, budget_ / kHistoryDivisor / kBytesPerMemory)) {
    older_history_.swap(history_);
    history_.clear();
  }
  history_[entry.history_key] = entry.last_use;
}

CacheEntry* EvictionPolicy::victim_for(Miss miss) const {
  if (!spent_.empty()) {
    if (miss == Miss::kDistant || miss == Miss::kLooping) return spent_.back();
    const std::uint8_t sweeps = ordinary_.front()->sweeps;
    const bool popular = sweeps == 0 || sweeps == kSweepsThatShowPopularity;
    if (miss == Miss::kFirst && spent_bytes_ > budget_ / 4 * (popular ? 1 : 3)) return spent_.front();
  }
  if (!ordinary_.empty()) return ordinary_.front();
  return held_.empty() ? nullptr : held_.front();
}

void EvictionPolicy::forget_history() {
  history_ = decltype(history_)(history_.get_allocator());
  older_history_ = decltype(history_)(history_.get_allocator());
}

std::int64_t EvictionPolicy::history_bytes() const {
  return (std::ssize(history_) + std::ssize(older_history_)) * kBytesPerMemory;
}

void EvictionPolicy::unspend(CacheEntry& entry) {
  if (!entry.among_spent) return;
  spent_.erase(*entry.among_spent);
  spent_bytes_ -= entry.charge;
  entry.among_spent.reset();
}

}  // namespace rcache
